package bus_test

import (
	"context"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/holdfast-operator/holdfast/bus"
)

// BenchmarkPublish measures publishing 1,024 pods in turn to one subscriber.
// The target for "coalescing" is at most 200 ns and no allocation.
func BenchmarkPublish(b *testing.B) {
	pods := make([]*corev1.Pod, 1024)
	for i := range pods {
		pods[i] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "workspace-" + strconv.Itoa(i)}}
	}
	measure := func(b *testing.B, publish func(*corev1.Pod)) {
		for _, pod := range pods {
			publish(pod)
		}
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			publish(pods[i%len(pods)])
		}
	}
	discard := func(events <-chan event.TypedGenericEvent[*corev1.Pod]) {
		for e := range events {
			_ = e
		}
	}

	b.Run("coalescing", func(b *testing.B) {
		topic := bus.NewObjectTopic[*corev1.Pod]("bench")
		defer topic.Subscribe("stalled").Close()
		measure(b, topic.Publish)
	})
	b.Run("with a reader", func(b *testing.B) {
		topic := bus.NewObjectTopic[*corev1.Pod]("bench")
		go discard(topic.Subscribe("reader").Events(b.Context()))
		measure(b, topic.Publish)
	})
	b.Run("plain channel send", func(b *testing.B) {
		events := make(chan event.TypedGenericEvent[*corev1.Pod], len(pods))
		defer close(events)
		go discard(events)
		measure(b, func(pod *corev1.Pod) { events <- event.TypedGenericEvent[*corev1.Pod]{Object: pod} })
	})
}

// BenchmarkSource measures one event from Publish to the handler of a source.
func BenchmarkSource(b *testing.B) {
	topic, handled := newTopic("bench"), make(chan struct{})
	source := bus.MappedSource(topic, "handler", handler.TypedFuncs[update, int]{
		GenericFunc: func(context.Context, event.TypedGenericEvent[update], workqueue.TypedRateLimitingInterface[int]) {
			handled <- struct{}{}
		},
	})
	if err := source.Start(b.Context(), nil); err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for b.Loop() {
		topic.Publish(update{})
		<-handled
	}
}
