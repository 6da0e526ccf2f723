package bus_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/holdfast-operator/holdfast/bus"
)

// Events that wait for a subscriber are merged by key.
func Example() {
	type reading struct {
		Rack    string
		Celsius int
	}
	topic := bus.NewTopic("temperatures", func(r reading) string { return r.Rack })
	subscription := topic.Subscribe("printer")
	defer subscription.Close()

	topic.Publish(reading{"a", 20})
	topic.Publish(reading{"b", 31})
	topic.Publish(reading{"a", 22})

	events := subscription.Events(context.Background())
	fmt.Println((<-events).Object)
	fmt.Println((<-events).Object)
	// Output:
	// {a 22}
	// {b 31}
}

// A controller that already reads a channel gets a topic's events on it.
func ExampleTopic_Feed() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	topic := bus.NewObjectTopic[*corev1.Pod]("pods")
	events := make(chan event.TypedGenericEvent[*corev1.Pod])

	go topic.Feed("legacy", events).Start(ctx) //nolint:errcheck // An operator gives the feeder to mgr.Add.

	topic.Publish(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "shell"}})
	fmt.Println((<-events).Object.Name)
	// Output: shell
}

// Code that already writes to a channel publishes on a topic.
func ExampleTopic_FeedFrom() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	topic := bus.NewObjectTopic[*corev1.Pod]("pods")
	published := topic.Subscribe("printer").Events(ctx)
	events := make(chan event.TypedGenericEvent[*corev1.Pod])

	go topic.FeedFrom(events).Start(ctx) //nolint:errcheck // An operator gives the feeder to mgr.Add.

	events <- event.TypedGenericEvent[*corev1.Pod]{Object: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "shell"}}}
	fmt.Println((<-published).Object.Name)
	// Output: shell
}

// A topic of pods feeds the untyped channel that most controllers have.
func ExampleObjects() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	topic := bus.NewObjectTopic[*corev1.Pod]("pods")
	events := make(chan event.GenericEvent)

	go bus.Objects(topic).Feed("legacy", events).Start(ctx) //nolint:errcheck // An operator gives the feeder to mgr.Add.

	topic.Publish(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "shell"}})
	fmt.Println((<-events).Object.GetName())
	// Output: shell
}
