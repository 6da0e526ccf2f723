package operator

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

const debugPath = "/debug/watchers"

// watcherSet is the watchers of all features.
type watcherSet struct {
	mgr   manager.Manager
	store *settings.Store
	all   []watchers.Watcher
}

// add runs w on the leader, keeps it tuned to its part of the settings, and fails the health
// check if it gets stuck.
func (s *watcherSet) add(name string, w watchers.Watcher, part func(settings.Watchers) settings.Watcher) error {
	s.all = append(s.all, w)
	w.Tune(watchers.Tuning(part(s.store.Get().Watchers)))
	s.store.OnChange(func(_, now settings.Settings) { w.Tune(watchers.Tuning(part(now.Watchers))) })
	return errors.Join(s.mgr.Add(w), s.mgr.AddHealthzCheck(name+"-watcher", w.Check))
}

// serveDebug lists the targets of the watchers added so far on the metrics port. The list names pods in every
// namespace and quotes their errors, so it is served only where that port authenticates its callers.
func (s *watcherSet) serveDebug(options Options) error {
	if !options.SecureMetrics {
		return nil
	}
	return s.mgr.AddMetricsServerExtraHandler(debugPath, watchers.DebugHandler(s.all...))
}

func heartbeatTuning(w settings.Watchers) settings.Watcher { return w.Heartbeat }

// itself is the key of a topic whose values are their own keys.
func itself[T any](value T) T { return value }
