package watchers_test

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/watchers"
)

func ExampleHeartbeatScanner() {
	clock := clocktesting.NewFakeClock(time.Now())
	scanner, err := watchers.NewHeartbeatScanner(watchers.HeartbeatConfig[string]{
		Name:    "runners",
		Members: bus.NewTopic("runners", func(name string) string { return name }),
		Tuning:  watchers.Tuning{Interval: time.Minute},
		Clock:   clock,
	})
	must(err)
	fleet := scanner.Watch("ci", watchers.FleetConfig{MaxStale: intstr.FromString("40%")})
	defer fleet.Close()
	report := func(name string, beat int64, marked bool) {
		fleet.Report(name, watchers.Heartbeat{
			Signals: []watchers.Signal{{Beat: beat}}, Marked: marked,
			StaleAfter: 3 * time.Minute, FirstTimeout: 10 * time.Minute, Grace: 2 * time.Minute,
		})
	}

	// In an operator a watch reports, the manager scans, and a reconciler reads the verdicts.
	report("dead", 1, false)
	for minute := range int64(6) {
		report("live", 1+minute, false)
		_, err := fleet.Scan(context.Background())
		must(err)
		if v := fleet.Verdict("dead"); v.Due {
			fmt.Println("minute", minute, "delete it")
		} else if v.Health == watchers.Stale && !v.Marked {
			fmt.Println("minute", minute, "mark it:", v.Explain("its Lease"))
			report("dead", 1, true)
		}
		clock.Step(time.Minute)
	}
	// Output:
	// minute 3 mark it: the heartbeat in its Lease has stopped
	// minute 5 delete it
}
