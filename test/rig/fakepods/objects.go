package fakepods

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

// Pod returns a ready pod on the node "worker" that has opted in and been enrolled.
func Pod(name string) *corev1.Pod {
	uid := "uid-" + name
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: Namespace, Name: name, UID: types.UID(uid), Labels: map[string]string{hold.LabelProtect: "true", hold.LabelPodUID: uid},
		},
		Spec:   corev1.PodSpec{NodeName: "worker"},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
}

// Set returns an opted-in OnDelete StatefulSet that is being updated from the revision "old" to "new".
func Set(name string, replicas int32) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name, UID: types.UID("uid-" + name), Labels: map[string]string{hold.LabelProtect: "true"}},
		Spec: appsv1.StatefulSetSpec{
			Replicas:       &replicas,
			Selector:       &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
			UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		},
		Status: appsv1.StatefulSetStatus{CurrentRevision: "old", UpdateRevision: "new"},
	}
}

// PodOf returns an enrolled pod that has opted in only through set.
func PodOf(set *appsv1.StatefulSet, ordinal int, revision string) *corev1.Pod {
	pod := Pod(fmt.Sprintf("%s-%d", set.Name, ordinal))
	pod.Labels = map[string]string{hold.LabelPodUID: string(pod.UID), "app": set.Name, appsv1.ControllerRevisionHashLabelKey: revision}
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
	return pod
}
