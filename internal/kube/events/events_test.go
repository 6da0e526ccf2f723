package events

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
)

var (
	name  = types.NamespacedName{Namespace: "default", Name: "a"}
	stuck = Event{Reason: "Stuck", Message: "It waits"}
)

func object(apiVersion, kind, uid string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"namespace": name.Namespace, "name": name.Name, "uid": uid},
	}}
}

func TestAnEventIsRecordedOnceWhileItsSituationLasts(t *testing.T) {
	sink := events.NewFakeRecorder(10)
	b := NewRecorder(sink, "Test")
	for _, step := range []struct {
		name    string
		uid     string
		ongoing []Event
		total   int
	}{
		{"it begins", "1", []Event{stuck}, 1},
		{"it lasts", "1", []Event{stuck}, 1},
		{"another reason with the same message", "1", []Event{stuck, {Reason: "Blocked", Message: stuck.Message}}, 2},
		{"another message with the same reason", "1", []Event{stuck, {Reason: stuck.Reason, Message: "It still waits"}}, 3},
		{"it ends", "1", nil, 3},
		{"it begins again", "1", []Event{stuck}, 4},
		{"the object is replaced", "2", []Event{stuck}, 5},
	} {
		b.RecordOngoing(t.Context(), object("v1", "Pod", step.uid), step.ongoing...)
		assert.Len(t, sink.Events, step.total, step.name)
	}
}

func TestKindsThatShareANameAreKeptApart(t *testing.T) {
	sink := events.NewFakeRecorder(10)
	b := NewRecorder(sink, "Test")
	tunnel, namesake := object("example.com/v1", "Tunnel", "1"), object("example.net/v1", "Tunnel", "2")
	for range 2 {
		b.RecordOngoing(t.Context(), tunnel, stuck)
		b.RecordOngoing(t.Context(), namesake, stuck)
	}
	assert.Len(t, sink.Events, 2)

	b.RecordOngoing(t.Context(), object("example.com/v1", "Route", "3"))
	b.ForgetKind(namesake.GroupVersionKind().GroupKind(), name)
	b.RecordOngoing(t.Context(), object("example.com/v2", "Tunnel", "1"), stuck)
	assert.Len(t, sink.Events, 2, "neither another kind nor another version repeats the Event")
	b.RecordOngoing(t.Context(), namesake, stuck)
	assert.Len(t, sink.Events, 3)
}

func TestATypedObjectIsTheSameWithOrWithoutItsKind(t *testing.T) {
	sink := events.NewFakeRecorder(10)
	b, pod := NewRecorder(sink, "Test"), &corev1.Pod{}
	b.RecordOngoing(t.Context(), pod, stuck)
	pod.APIVersion, pod.Kind = "v1", "Pod"
	b.RecordOngoing(t.Context(), pod, stuck)
	assert.Len(t, sink.Events, 1)
}

func TestNothingIsKeptOfAnObjectThatIsWellOrGone(t *testing.T) {
	b, pod := NewRecorder(events.NewFakeRecorder(10), "Test"), object("v1", "Pod", "1")
	for how, end := range map[string]func(){
		"no Events":  func() { b.RecordOngoing(t.Context(), pod) },
		"ForgetKind": func() { b.ForgetKind(schema.GroupKind{Kind: "Pod"}, name) },
	} {
		b.RecordOngoing(t.Context(), pod, stuck)
		end()
		assert.Empty(t, b.ongoing, how)
	}
	b.RecordOngoing(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}, stuck)
	b.Forget(name)
	assert.Empty(t, b.ongoing, "Forget")
}
