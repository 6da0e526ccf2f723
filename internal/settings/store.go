package settings

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/internal/settingsfile"
)

// ReasonInvalid is the reason of the Event for a rejected edit, and doctor's name for the same mistake.
const ReasonInvalid = "InvalidSettings"

var (
	valid = promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "holdfast_settings_valid",
		Help: "1 if the settings file is in force, 0 if it is bad or missing and the last good settings apply.",
	})
	reloads = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "holdfast_settings_reloads_total",
		Help: "Edits to the settings file, by result: applied, unchanged or rejected.",
	}, []string{"result"})
)

// Store holds the current settings, and follows edits to their file.
type Store = settingsfile.Store[Settings]

// NewStore loads the file at path, and fails if it is missing or bad.
// An empty path means the defaults and no file.
func NewStore(path string) (*Store, error) {
	store, err := schema.NewStore(path)
	if err != nil {
		return nil, err
	}
	// A counter must be seen at zero, or a query misses its first increase.
	for _, result := range []settingsfile.Result{settingsfile.Applied, settingsfile.Unchanged, settingsfile.Rejected} {
		reloads.WithLabelValues(string(result))
	}
	valid.Set(1)
	store.OnReload = countReload
	return store, nil
}

// Fixed returns a Store that never changes, for tests. It does not check the settings.
func Fixed(settings Settings) *Store { return schema.Fixed(settings) }

func countReload(result settingsfile.Result) {
	valid.Set(result.Validity())
	reloads.WithLabelValues(string(result)).Inc()
}
