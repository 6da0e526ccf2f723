// Package podwatch runs the TTY watcher on the records of package podcache, and lets controllers ask it about pods.
package podwatch

import (
	"context"
	"crypto/tls"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/watchers"
)

// Topic announces the pods whose sessions have changed.
type Topic = bus.Topic[reconcile.Request, *podcache.Record]

// Watcher is the poller, with pods in place of records in the methods that reconcilers call.
type Watcher struct {
	*watchers.Poller[reconcile.Request, *podcache.Record, []watchers.Session]
	pods *podcache.Cache
}

// New returns a watcher to add to a manager. nodeTLS is nil if there are no node trackers.
func New(pods *podcache.Cache, nodeTLS *tls.Config) (*Watcher, error) {
	list := func(context.Context) ([]*podcache.Record, error) { return pods.Probed(), nil }
	poller, err := watchers.NewTTYPoller(bus.NewTopic("pods", (*podcache.Record).Key), list, watchers.TTYConfig{
		Locate:   pods.Locate,
		Ignore:   func(pod *corev1.Pod, s watchers.Session) bool { return hold.KubeletRuns(pod, s, time.Now()) },
		NodeTLS:  nodeTLS,
		ListIdle: true,
	})
	return &Watcher{poller, pods}, err
}

// Get returns the latest observation of pod.
func (w *Watcher) Get(pod *corev1.Pod) hold.Observation { return w.Poller.Get(podcache.NameOf(pod)) }

// Refresh probes pod and waits for the result.
func (w *Watcher) Refresh(ctx context.Context, pod *corev1.Pod) hold.Observation {
	return w.Poller.Refresh(ctx, podcache.NewRecord(pod))
}

// PollNow asks for a probe of pod.
func (w *Watcher) PollNow(pod *corev1.Pod) { w.Poller.PollNow(podcache.NewRecord(pod)) }

// Connect probes each pod with a sidecar, only to open its connections, which would be most of a first sweep's work.
// A poller that is not running keeps no result. Under a rate it does nothing, since the webhooks need the turns.
func (w *Watcher) Connect(ctx context.Context) {
	tuning, records := w.pods.Settings().Get().Watchers.TTY, w.pods.Probed()
	if tuning.Rate > 0 {
		return
	}
	workqueue.ParallelizeUntil(ctx, tuning.Concurrency, len(records), func(i int) {
		if at, _ := w.pods.Locate(ctx, records[i].Pod()); at.Sidecar.IsValid() { // The sweep will report any error.
			w.Poller.Refresh(ctx, records[i])
		}
	})
}
