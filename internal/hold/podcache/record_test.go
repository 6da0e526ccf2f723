package podcache

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

func setPod(label string, conditions ...corev1.PodConditionType) *corev1.Pod {
	created := metav1.NewTime(time.Unix(1_900_000_000, 0))
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: "db-0", UID: "uid", ResourceVersion: "7", CreationTimestamp: created,
			Labels:          map[string]string{hold.LabelPodUID: label, "app": "db"},
			Annotations:     map[string]string{hold.AnnotationWork: "cpu", "other": "dropped"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: "worker", ShareProcessNamespace: new(true), Containers: []corev1.Container{{Name: "app", Image: "dropped"}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "127.0.0.9", ContainerStatuses: []corev1.ContainerStatus{
			{Name: "app", ContainerID: "containerd://1", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: created}}},
		}},
	}
	for _, kind := range conditions {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastProbeTime: created})
	}
	return pod
}

func TestARecordGivesBackTheTrimmedPod(t *testing.T) {
	for _, label := range []string{"uid", "that of the pod that this one was copied from"} {
		pod := setPod(label, corev1.PodReady, hold.ConditionHeld)
		record := NewRecord(pod)
		require.Equal(t, setPod(label, corev1.PodReady, hold.ConditionHeld), pod, "the caller's pod is unchanged")
		trimPod(pod)
		assert.Equal(t, pod, record.Pod())
		assert.Equal(t, label == "uid", record.Enrolled())
	}
}

func TestARecordAnswersSweepsWithoutBeingDecoded(t *testing.T) {
	unused, held := NewRecord(setPod("uid", corev1.PodReady, hold.ConditionIdle)), NewRecord(setPod("uid", hold.ConditionHeld))
	assert.False(t, unused.Marked())
	assert.True(t, held.Marked())
	assert.Equal(t, time.Unix(1_900_000_000, 0), unused.IdleSince())
	assert.Zero(t, held.IdleSince())
	set, found := held.StatefulSet()
	assert.True(t, found)
	assert.Equal(t, "db", set)
}

func TestRecordsAreFoundInEveryWatchedNamespace(t *testing.T) {
	c := &Cache{records: &Store[*Record]{}}
	for _, namespace := range []string{"one", "two"} {
		pod, store := setPod("uid"), toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, RecordIndexes())
		pod.Namespace = namespace
		require.NoError(t, store.Add(NewRecord(pod)))
		c.records.indexers = append(c.records.indexers, store)
	}
	second := c.Records("two")
	require.Len(t, second, 1)
	assert.Len(t, c.Records(""), 2)
	assert.Equal(t, second, c.RecordsUnder(WorkloadKey(second[0].Pod())))
	found, err := c.Record(t.Context(), second[0].Key().NamespacedName)
	require.NoError(t, err)
	assert.Same(t, second[0], found)
}
