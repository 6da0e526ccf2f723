package hold

import (
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Protection is what LabelProtect asks for.
type Protection string

// The values of LabelProtect. The zero Protection leaves the choice to the next parent.
const (
	ProtectNothing   Protection = "false"
	ProtectEvictions Protection = "true"
	ProtectAll       Protection = "all"
)

// On reports whether p opts in.
func (p Protection) On() bool { return p == ProtectEvictions || p == ProtectAll }

// The kinds that pass LabelProtect and the options on to their pods.
const (
	KindStatefulSet = "StatefulSet"
	KindDeployment  = "Deployment"
	KindDaemonSet   = "DaemonSet"
	KindNamespace   = "Namespace"
)

const kindReplicaSet = "ReplicaSet"

// ProtectionOf reads the protect label of an object of that kind. A value that means nothing is an error,
// and counts as no label.
func ProtectionOf(kind string, labels map[string]string) (Protection, error) {
	key := LabelProtect
	value, found := labels[key]
	if kind == KindStatefulSet && !found {
		key = LegacyLabelProtect
		value, found = labels[key]
	}
	switch on, err := strconv.ParseBool(value); {
	case !found:
		return "", nil
	case key == LabelProtect && strings.EqualFold(value, string(ProtectAll)):
		return ProtectAll, nil
	case err != nil && key == LabelProtect:
		return "", fmt.Errorf(`label %s is %q, so it has no effect: use "true", "all" or "false"`, key, value)
	case err != nil:
		return "", fmt.Errorf(`label %s is %q, so it has no effect: use "true" or "false"`, key, value)
	case on:
		return ProtectEvictions, nil
	}
	return ProtectNothing, nil
}

// OptedIn is ProtectionOf for a typed object, when only its own label matters.
func OptedIn(obj metav1.Object) (bool, error) {
	kind := ""
	if _, isSet := obj.(*appsv1.StatefulSet); isSet {
		kind = KindStatefulSet
	}
	protection, err := ProtectionOf(kind, obj.GetLabels())
	return protection.On(), err
}

func optedOut(pod *corev1.Pod) bool {
	protection, _ := ProtectionOf("", pod.Labels)
	return protection == ProtectNothing
}

// Enrolled reports whether pod carries LabelPodUID. A copy of another pod's label does not count.
func Enrolled(pod metav1.Object) bool {
	return pod.GetLabels()[LabelPodUID] == string(pod.GetUID())
}

// Workload names a StatefulSet, Deployment or DaemonSet in a pod's namespace. The zero value is none.
type Workload struct {
	Kind, Name string
	// uid is empty for a Deployment, of which a pod knows only the name.
	uid types.UID
}

// String returns the name as kubectl takes it, such as "deployment/web".
func (w Workload) String() string { return strings.ToLower(w.Kind) + "/" + w.Name }

// WorkloadOf returns the workload that runs pod. A Deployment is known by the name that it gives its
// ReplicaSets, which spares us a cache of those.
func WorkloadOf(pod metav1.Object) Workload {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.APIVersion != appsv1.SchemeGroupVersion.String() {
		return Workload{}
	}
	switch owner.Kind {
	case KindStatefulSet, KindDaemonSet:
		return Workload{Kind: owner.Kind, Name: owner.Name, uid: owner.UID}
	case kindReplicaSet:
		if name, found := strings.CutSuffix(owner.Name, "-"+pod.GetLabels()[appsv1.DefaultDeploymentUniqueLabelKey]); found {
			return Workload{Kind: KindDeployment, Name: name}
		}
	}
	return Workload{}
}

// OwningSet returns the reference to the StatefulSet that controls pod, or nil.
func OwningSet(pod metav1.Object) *metav1.OwnerReference {
	if WorkloadOf(pod).Kind != KindStatefulSet {
		return nil
	}
	return metav1.GetControllerOfNoCopy(pod)
}

// Parents are the objects whose label and annotations apply to a pod. Each is nil if it is not known.
type Parents struct {
	// Workload is the object that WorkloadOf names.
	Workload, Namespace *metav1.ObjectMeta
	// Node only passes on a hold by hand.
	Node *metav1.ObjectMeta
	// NodeSignals are those that hold the Node's pods.
	NodeSignals SignalHold
}

// Membership is why a pod is, or is not, ours to manage.
type Membership struct {
	Parents
	// Managed is set if the pod has opted in. It is also set for a pod that has opted out of an opted-in
	// StatefulSet, since that set's rollout must see all its pods.
	Managed bool
	// Protection is what the nearest label asks for, and From is the kind that carries it, such as "Pod".
	Protection Protection
	From       string
	// Orphan is set if the pod's workload has been deleted or has let go of it, and what it passed on still applies.
	Orphan bool

	// inherited has the workload's annotations, and namespace the Namespace's.
	inherited, namespace map[string]string
}

// MembershipOf applies the labels of pod and its parents, of which the nearest wins.
func MembershipOf(pod *corev1.Pod, parents Parents) Membership {
	m := Membership{Parents: parents}
	workload := WorkloadOf(pod)
	if m.Workload != nil && workload.uid != "" && workload.uid != m.Workload.UID {
		m.Workload = nil // It is a later one of the same name.
	}
	// The enroll controller reports a bad value.
	own, _ := ProtectionOf("", pod.Labels)
	var ofWorkload, ofNamespace Protection
	if m.Workload != nil {
		ofWorkload, _ = ProtectionOf(workload.Kind, m.Workload.Labels)
		m.inherited = m.Workload.Annotations
	} else if adopted := workload.Kind == "" && metav1.GetControllerOfNoCopy(pod) != nil; !adopted {
		ofWorkload, m.inherited = readInherited(pod)
		m.Orphan = m.inherited != nil
	}
	if m.Namespace != nil {
		ofNamespace, _ = ProtectionOf(KindNamespace, m.Namespace.Labels)
		m.namespace = m.Namespace.Annotations
	}

	switch {
	case own != "":
		m.Protection, m.From = own, "Pod"
	case ofWorkload != "":
		m.Protection, m.From = ofWorkload, workload.Kind
	case ofNamespace != "":
		m.Protection, m.From = ofNamespace, KindNamespace
	}
	m.Managed = m.Protection.On() || (workload.Kind == KindStatefulSet && !m.Orphan && ofWorkload.On())
	return m
}

// Configures reports whether a workload or a Namespace says anything about holds.
func Configures(obj metav1.Object) bool {
	for _, key := range []string{LabelProtect, LegacyLabelProtect} {
		if _, found := obj.GetLabels()[key]; found {
			return true
		}
	}
	for key := range obj.GetAnnotations() {
		if annotationLimits[key] == maxOptionBytes {
			return true
		}
	}
	return false
}
