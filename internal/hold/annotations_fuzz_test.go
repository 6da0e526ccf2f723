package hold_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

// A tenant writes every annotation of their pod, the operator's own included.
func FuzzNoAnnotationLiftsTheAdminsLimits(f *testing.F) {
	keys := hold.Annotations()
	for i := range keys {
		for _, value := range []string{
			"10d", "2030-01-31T18:00:00Z", "8888/drain", "terminal,port:80", `{"holdfast.dev/idle-timeout": "999d"}`,
			`[{"user": "ann", "at": "2030-01-01T00:00:00Z"}]`, `{"sessions": [{"kind": "Terminal"}], "drain": {}}`,
		} {
			f.Add(uint8(i), value)
		}
	}
	f.Fuzz(func(t *testing.T, key uint8, value string) {
		pod, s := podWith(text{keys[int(key)%len(keys)]: value}), settings.Default()
		pod.UID, pod.Labels = "uid", text{hold.LabelPodUID: "uid", hold.LabelProtect: "all"}
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "127.0.0.9"}
		options := hold.OptionsFor(pod, hold.MembershipOf(pod, hold.Parents{}), s)
		require.LessOrEqual(t, options.IdleTimeout, s.Holds.MaxIdleTimeout)
		require.LessOrEqual(t, options.DrainDeadline, s.Holds.MaxDrainDeadline)
		if address, _ := options.Notify.URL(pod); address != "" {
			require.Regexp(t, `^http://127\.0\.0\.9:\d+(/|\?|$)`, address)
		}

		now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
		seen := hold.Observation{State: watchers.Present, Last: watchers.Present, Since: now, Value: []watchers.Session{{Kind: watchers.SessionTerminal}}}
		verdict := hold.Decide(hold.Facts{Pod: pod, Options: options, Seen: seen, Now: now})
		require.Equal(t, options.Released == "" && !options.ReleaseOnce, verdict.Held, "only a release lets a login go")
	})
}
