package podcache

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

// Record is one version of a trimmed pod, and never changes. A corev1.Pod takes over 3 KiB even when nearly all of
// its fields are empty, so a record keeps the pod as protobuf, beside what is read of every pod in a sweep or a scrape.
type Record struct {
	name, version             string
	uid                       types.UID
	namespace, node, workload unique.Handle[string]
	encoded                   []byte // without the fields above

	idleSince int64 // in Unix seconds, or zero

	enrolled, marked, deleting bool
}

// NewRecord leaves pod as it is.
func NewRecord(pod *corev1.Pod) *Record { return consume(pod.DeepCopy()) }

// NameOf returns a record that only says which pod is meant.
func NameOf(pod *corev1.Pod) *Record {
	return &Record{name: pod.Name, version: pod.ResourceVersion, uid: pod.UID, namespace: unique.Make(pod.Namespace)}
}

// toRecord is the transform of the cache of enrolled pods.
func toRecord(in any) (any, error) {
	if pod, ok := in.(*corev1.Pod); ok {
		return consume(pod), nil
	}
	return in, nil
}

func consume(pod *corev1.Pod) *Record {
	trimPod(pod)
	r := NameOf(pod)
	r.node, r.workload = unique.Make(pod.Spec.NodeName), unique.Make(workloadIndex(WorkloadKey(pod)))
	r.enrolled, r.deleting = hold.Enrolled(pod), pod.DeletionTimestamp != nil
	r.marked = slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type != hold.ConditionIdle && strings.HasPrefix(string(c.Type), hold.Prefix)
	})
	if since := hold.ActivityOf(pod).IdleSince; !since.IsZero() {
		r.idleSince = since.Unix()
	}

	rest := *pod
	rest.Name, rest.GenerateName, rest.Namespace, rest.UID, rest.ResourceVersion, rest.Spec.NodeName = "", "", "", "", "", ""
	if r.enrolled {
		rest.Labels = maps.Clone(pod.Labels)
		delete(rest.Labels, hold.LabelPodUID)
	}
	encoded, err := rest.Marshal()
	if err != nil {
		panic(fmt.Sprintf("encode pod %s: %v", r.Key(), err)) // No field of a pod can fail to.
	}
	r.encoded = encoded
	return r
}

// Pod returns a new copy of the pod.
func (r *Record) Pod() *corev1.Pod {
	pod := &corev1.Pod{}
	if err := pod.Unmarshal(r.encoded); err != nil {
		panic(fmt.Sprintf("decode pod %s: %v", r.Key(), err)) // consume wrote it.
	}
	pod.Name, pod.Namespace, pod.UID, pod.ResourceVersion, pod.Spec.NodeName = r.name, r.GetNamespace(), r.uid, r.version, r.node.Value()
	if r.enrolled {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, hold.LabelPodUID, string(r.uid))
	}
	return pod
}

// Key names the pod.
func (r *Record) Key() reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Namespace: r.GetNamespace(), Name: r.name}}
}

// Enrolled is hold.Enrolled.
func (r *Record) Enrolled() bool { return r.enrolled }

// Marked reports whether the pod has a condition of ours other than hold.ConditionIdle. One that was never used has none.
func (r *Record) Marked() bool { return r.marked }

// StatefulSet returns the name of the pod's StatefulSet, if it has one.
func (r *Record) StatefulSet() (name string, found bool) {
	rest, found := strings.CutPrefix(r.workload.Value(), hold.KindStatefulSet+"/")
	_, name, _ = strings.Cut(rest, "/")
	return name, found
}

// IdleSince is that of hold.ActivityOf.
func (r *Record) IdleSince() time.Time {
	if r.idleSince == 0 {
		return time.Time{}
	}
	return time.Unix(r.idleSince, 0)
}

// GetNamespace implements watchers.PodRecord.
func (r *Record) GetNamespace() string { return r.namespace.Value() }

// GetUID implements watchers.PodRecord.
func (r *Record) GetUID() types.UID { return r.uid }

// GetResourceVersion implements watchers.PodRecord.
func (r *Record) GetResourceVersion() string { return r.version }

// GetObjectMeta gives an informer the record's key and version.
func (r *Record) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: r.GetNamespace(), Name: r.name, UID: r.uid, ResourceVersion: r.version}
}

// GetObjectKind implements runtime.Object.
func (r *Record) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject implements runtime.Object.
func (r *Record) DeepCopyObject() runtime.Object { return r }
