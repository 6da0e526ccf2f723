package bus_test

import (
	"context"
	"fmt"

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
