package watchers_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/watchers"
)

// dueAfter returns how long a running scanner takes to find a silent member due, or zero if an hour is not enough.
func dueAfter(t *testing.T, rate float64) (took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		scanner, err := watchers.NewHeartbeatScanner(watchers.HeartbeatConfig[string]{
			Name: "limited", Members: bus.NewTopic("members", itself[string]),
			Tuning: watchers.Tuning{Interval: 5 * time.Second, Timeout: 5 * time.Second, Rate: rate},
		})
		require.NoError(t, err)
		fleet := scanner.Watch("fleet", watchers.FleetConfig{MaxStale: intstr.FromInt32(1)})
		go func() { assert.NoError(t, scanner.Start(t.Context())) }()
		for began := time.Now(); time.Since(began) < time.Hour; time.Sleep(time.Second) {
			fleet.Report("live", watchers.Heartbeat{Signals: []watchers.Signal{{Beat: time.Now().Unix()}}, StaleAfter: staleAfter})
			fleet.Report("silent", watchers.Heartbeat{Signals: []watchers.Signal{{Beat: 1}}, StaleAfter: staleAfter, FirstTimeout: staleAfter, Marked: true})
			require.NotEqual(t, watchers.Stale, fleet.Verdict("live").Health)
			if fleet.Verdict("silent").Due {
				took = time.Since(began)
				return
			}
		}
	})
	return took
}

func TestALowRateOnlyDelaysADeletion(t *testing.T) {
	assert.GreaterOrEqual(t, dueAfter(t, 0), staleAfter)
	assert.GreaterOrEqual(t, dueAfter(t, 1.0/12), staleAfter, "scans are late, but observation is unbroken")
	assert.Zero(t, dueAfter(t, 1.0/20), "each gap restarts the timing")
	assert.Zero(t, dueAfter(t, 1.0/600), "a gap longer than StaleAfter is not taken for silence")
}
