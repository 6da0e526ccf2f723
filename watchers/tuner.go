package watchers

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/internal/settingsfile"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

var tuningValid = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
	Name: "holdfast_watcher_tuning_valid",
	Help: "1 if a Tuner's file is in force, 0 if it is bad or missing and the last good tuning applies.",
}, []string{"file"})

// Tuner keeps watchers tuned from a YAML or JSON file, such as a mounted ConfigMap. Add it to a manager to
// follow edits. The file names each watcher by its Name, and every key is optional:
//
//	watchers:
//	  buckets:
//	    interval: 30s    # 50ms to 30d
//	    timeout: 5s      # 10ms to 1d
//	    concurrency: 16  # 1 to 4096
//	    rate: 600/m      # a number a second, or per s, m, h or d, as in 300/15m; 0 is no limit
//	    burst: 5         # 1 to 100000
//	    spread: true
//
// A key that is left out, or later removed, has the value that the watcher had when NewTuner was called.
// Watchers of one name share a section, but not a rate limit.
type Tuner struct {
	path  string
	store *settingsfile.Store[tunings]
}

// tunings has an entry for each of a Tuner's watchers.
type tunings []settingsfile.Watcher

// NewTuner reads the file at path and tunes the watchers at once. If the file is missing or bad, it changes
// nothing, and the error lists each problem with its line, its key and what is allowed. An empty path means no file.
func NewTuner(path string, watchers ...Watcher) (*Tuner, error) {
	if len(watchers) == 0 || slices.Contains(watchers, nil) {
		return nil, errors.New("watchers: NewTuner needs at least one watcher, and none may be nil")
	}
	watchers = slices.Clone(watchers)
	schema := tuningSchema(watchers)
	store, err := schema.NewStore(path)
	if err != nil {
		return nil, err
	}
	apply := func(old, now tunings) {
		for i, w := range watchers {
			if now[i] != old[i] {
				w.Tune(Tuning(now[i]))
			}
		}
	}
	apply(schema.Default(), store.Get())
	store.OnChange(apply)
	return &Tuner{path: path, store: store}, nil
}

// tuningSchema has a section for each watcher, whose defaults are its present tuning.
func tuningSchema(watchers []Watcher) settingsfile.Schema[tunings] {
	sections := make([]settingsfile.WatcherSection, len(watchers))
	for i, w := range watchers {
		sections[i] = settingsfile.WatcherSection{
			Name: w.name(), Default: settingsfile.Watcher(w.currentTuning()), MaxInterval: 30 * duration.Day, MaxTimeout: duration.Day, MaySpread: true,
		}
	}
	return func(t *tunings) (keys settingsfile.Table) {
		if *t == nil {
			*t = make(tunings, len(sections))
		}
		for i, section := range sections {
			keys = append(keys, section.Keys(&(*t)[i])...)
		}
		return keys
	}
}

// Start applies each edit to the file until ctx ends, and then returns nil. Call it at most once. A bad or missing
// file leaves the last good tuning in force, logs an error and sets holdfast_watcher_tuning_valid to 0.
func (t *Tuner) Start(ctx context.Context) error {
	if t.path != "" {
		file := strings.ToValidUTF8(t.path, "?") // Prometheus panics on any other label.
		tuningValid.WithLabelValues(file).Set(1)
		defer tuningValid.DeleteLabelValues(file)
		t.store.OnReload = func(result settingsfile.Result) { tuningValid.WithLabelValues(file).Set(result.Validity()) }
	}
	return t.store.Start(ctx)
}

// NeedLeaderElection returns false, so that a standby is tuned when it takes over.
func (*Tuner) NeedLeaderElection() bool { return false }
