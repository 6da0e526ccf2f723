package podcache

import (
	"errors"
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
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// Record is one version of a trimmed pod, and never changes. A corev1.Pod takes over 3 KiB even when nearly all of
// its fields are empty, so a record keeps the pod as protobuf, beside what is read of every pod in a sweep or a scrape.
type Record struct {
	// own has the name, the UID, the version and then the rest of the pod, which end at these offsets.
	own                         string
	nameEnd, uidEnd, versionEnd uint16

	enrolled, marked, deleting, finished bool
	containers                           uint8 // lets Pod allocate their lists once
	idleSince                            int64 // in Unix seconds, or zero

	namespace, node, workload unique.Handle[string]
	// template is the part that the pods of a workload have in common: labels, owners and containers.
	template unique.Handle[string]
}

// NewRecord leaves pod as it is.
func NewRecord(pod *corev1.Pod) *Record { return consume(pod.DeepCopy()) }

// NameOf returns a record that only says which pod is meant.
func NameOf(pod *corev1.Pod) *Record { return named(pod, nil) }

func named(pod *corev1.Pod, rest []byte) *Record {
	r := &Record{own: pod.Name + string(pod.UID) + pod.ResourceVersion + string(rest), namespace: unique.Make(pod.Namespace)}
	r.nameEnd = uint16(len(pod.Name))
	r.uidEnd = r.nameEnd + uint16(len(pod.UID))
	r.versionEnd = r.uidEnd + uint16(len(pod.ResourceVersion))
	return r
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
	template := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(pod.Labels), OwnerReferences: pod.OwnerReferences}, Spec: pod.Spec}
	if template.Spec.NodeName = ""; hold.Enrolled(pod) {
		delete(template.Labels, hold.LabelPodUID)
	}
	rest := corev1.Pod{Status: pod.Status, ObjectMeta: metav1.ObjectMeta{
		Annotations: pod.Annotations, CreationTimestamp: pod.CreationTimestamp,
		DeletionTimestamp: pod.DeletionTimestamp, DeletionGracePeriodSeconds: pod.DeletionGracePeriodSeconds,
	}}

	r := named(pod, encode(&rest))
	r.containers = uint8(len(pod.Spec.Containers))
	r.template = unique.Make(string(encode(&template)))
	r.node, r.workload = unique.Make(pod.Spec.NodeName), unique.Make(workloadIndex(WorkloadKey(pod)))
	r.enrolled, r.deleting, r.finished = hold.Enrolled(pod), pod.DeletionTimestamp != nil, podstatus.Finished(pod)
	r.marked = slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type != hold.ConditionIdle && strings.HasPrefix(string(c.Type), hold.Prefix)
	})
	if since := hold.ActivityOf(pod).IdleSince; !since.IsZero() {
		r.idleSince = since.Unix()
	}
	return r
}

func encode(pod *corev1.Pod) []byte {
	encoded, err := pod.Marshal()
	if err != nil {
		panic(fmt.Sprintf("encode a pod: %v", err)) // No field of a pod can fail to.
	}
	return encoded
}

// Pod returns a new copy of the pod.
func (r *Record) Pod() *corev1.Pod {
	var pod, rest corev1.Pod
	pod.Spec.Containers, rest.Status.ContainerStatuses = slices.Grow(pod.Spec.Containers, int(r.containers)), slices.Grow(rest.Status.ContainerStatuses, int(r.containers))
	if err := errors.Join(pod.Unmarshal([]byte(r.template.Value())), rest.Unmarshal([]byte(r.own[r.versionEnd:]))); err != nil {
		panic(fmt.Sprintf("decode pod %s: %v", r.Key(), err)) // consume wrote it.
	}
	pod.Name, pod.Namespace, pod.UID, pod.ResourceVersion, pod.Spec.NodeName = r.name(), r.GetNamespace(), r.GetUID(), r.GetResourceVersion(), r.node.Value()
	pod.Annotations, pod.CreationTimestamp, pod.Status = rest.Annotations, rest.CreationTimestamp, rest.Status
	pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = rest.DeletionTimestamp, rest.DeletionGracePeriodSeconds
	if r.enrolled {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, hold.LabelPodUID, string(pod.UID))
	}
	return &pod
}

func (r *Record) name() string { return r.own[:r.nameEnd] }

// Key names the pod.
func (r *Record) Key() reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Namespace: r.GetNamespace(), Name: r.name()}}
}

// Enrolled is hold.Enrolled.
func (r *Record) Enrolled() bool { return r.enrolled }

// Marked reports whether the pod has a condition of ours other than hold.ConditionIdle. One that was never used has none.
func (r *Record) Marked() bool { return r.marked }

// Ending reports whether the pod is being deleted, or has finished.
func (r *Record) Ending() bool { return r.deleting || r.finished }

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
func (r *Record) GetUID() types.UID { return types.UID(r.own[r.nameEnd:r.uidEnd]) }

// GetResourceVersion implements watchers.PodRecord.
func (r *Record) GetResourceVersion() string { return r.own[r.uidEnd:r.versionEnd] }

// GetObjectMeta gives an informer the record's key and version.
func (r *Record) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: r.GetNamespace(), Name: r.name(), UID: r.GetUID(), ResourceVersion: r.GetResourceVersion()}
}

// GetObjectKind implements runtime.Object.
func (r *Record) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject implements runtime.Object.
func (r *Record) DeepCopyObject() runtime.Object { return r }
