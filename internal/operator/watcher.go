package operator

import (
	"errors"
	"net/http"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

// watcher is what every watcher gets from its poller.
type watcher interface {
	manager.Runnable
	Tune(watchers.Tuning)
	Check(*http.Request) error
}

// addWatcher runs w on the leader, keeps it tuned to its part of the settings, and fails the health
// check if it gets stuck.
func addWatcher(mgr manager.Manager, store *settings.Store, name string, w watcher, part func(settings.Watchers) settings.Watcher) error {
	tune := func(s settings.Watcher) {
		w.Tune(watchers.Tuning{Interval: s.Interval, Timeout: s.Timeout, Concurrency: s.Concurrency})
	}
	tune(part(store.Get().Watchers))
	store.OnChange(func(_, now settings.Settings) { tune(part(now.Watchers)) })
	return errors.Join(mgr.Add(w), mgr.AddHealthzCheck(name+"-watcher", w.Check))
}

func heartbeatTuning(w settings.Watchers) settings.Watcher { return w.Heartbeat }

// itself is the key of a topic whose values are their own keys.
func itself[T any](value T) T { return value }
