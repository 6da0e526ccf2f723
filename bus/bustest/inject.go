package bustest

import (
	"context"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/watchers"
)

// doubtTime is how long Inject waits for a further reconcile when it cannot tell if one is due.
const doubtTime = time.Second

// Inject publishes value, waits for the reconciles that it causes, and returns what they returned; a panic is
// returned as an error. Those are the reconciles, begun after the event, of the requests that the sources of the
// observed controller enqueued for it before their handlers returned. Through a plain subscription or a feed
// the requests cannot be seen, so Inject waits for the topic's key.
//
// For several requests, the error joins all their errors, and the result is the one with the soonest
// RequeueAfter, or that of the first request if none has one.
//
// Inject fails the test at once if the handlers enqueued nothing or no subscriber could deliver the event, and
// after 30 seconds if a reconcile has not ended. So call it from the test's goroutine.
//
// Inject knows which sources are the observed controller's if the manager is from this package and observed
// is the controller's very reconciler. Otherwise, if several controllers subscribe to the topic, it returns once
// observed has reconciled all the requests of one source, having waited a second for any source with more.
func Inject[K comparable, T any](t testing.TB, topic *bus.Topic[K, T], observed *Observed[K], value T) (reconcile.Result, error) {
	t.Helper()
	return InjectMapped(t, topic, observed, value)
}

// InjectMapped is [Inject] for a controller whose requests need not be of the type of the topic's key, as
// [bus.MappedSource] allows.
func InjectMapped[K comparable, T any, R comparable](t testing.TB, topic *bus.Topic[K, T], observed *Observed[R], value T) (reconcile.Result, error) {
	t.Helper()
	in := publish(topic, observed, value)
	deadline := time.After(timeout)
	for waited := false; ; {
		p := in.progress()
		var doubt <-chan time.Time
		switch {
		case p.hopeless:
			err := in.failure()
			t.Fatalf("bustest: %v", err)
			return reconcile.Result{}, err
		case p.complete == nil || p.reconciling:
		case p.doubtful && !waited:
			doubt = time.After(doubtTime)
		default:
			return p.complete.outcome()
		}
		select {
		case <-in.changed:
			waited = false
		case <-doubt:
			waited = true
		case <-deadline:
			if p = in.progress(); p.complete != nil && !p.reconciling {
				return p.complete.outcome()
			}
			t.Fatalf("bustest: %v", in.failure())
			return reconcile.Result{}, context.DeadlineExceeded
		}
	}
}

// InjectObservation makes seen the poller's observation of target, and then is [InjectMapped] on the poller's
// topic. From then on the poller never probes that target, and its Get and Refresh return seen.
//
// The poller need not be added to the manager. One that is added probes the targets that it lists until they are
// pinned, so to rule out every probe, leave it out or call [watchers.Poller.Pin] before [Start].
func InjectObservation[K comparable, T, V any, R comparable](t testing.TB, poller *watchers.Poller[K, T, V], observed *Observed[R], target T, seen watchers.Observation[V]) (reconcile.Result, error) {
	t.Helper()
	poller.Pin(target, seen)
	return InjectMapped(t, poller.Topic(), observed, target)
}
