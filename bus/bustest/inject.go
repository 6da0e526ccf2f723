package bustest

import (
	"context"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/watchers"
)

// Inject publishes value, waits for a reconcile of its key that began after the publication, and returns what
// that reconcile returned; a panic is returned as an error. If the observed controller's handlers enqueue other
// requests for the event and not the key, Inject waits for all of those instead, and returns their joined errors
// and the result with the soonest RequeueAfter.
//
// After 30 seconds Inject fails the test and says where the event stopped, so call it from the test's goroutine.
//
// Only a manager from this package tells which controller is the observed one. With any other, Inject returns as
// soon as the rule above is met for the key or for the handlers of any one controller.
func Inject[K comparable, T any](t testing.TB, topic *bus.Topic[K, T], observed *Observed[K], value T) (reconcile.Result, error) {
	t.Helper()
	return InjectMapped(t, topic, observed, value)
}

// InjectMapped is [Inject] for a controller whose requests need not be of the type of the topic's key, as
// [bus.MappedSource] allows. If the types differ, it fails as soon as the handlers have enqueued nothing.
func InjectMapped[K comparable, T any, R comparable](t testing.TB, topic *bus.Topic[K, T], observed *Observed[R], value T) (reconcile.Result, error) {
	t.Helper()
	in := publish(topic, observed, value)
	deadline := time.After(timeout)
	for timedOut := false; ; {
		ended, possible := in.answer(timedOut)
		if ended != nil {
			return outcome(ended)
		}
		if timedOut || !possible {
			t.Fatalf("bustest: %s", in.diagnosis())
			return reconcile.Result{}, context.DeadlineExceeded
		}
		select {
		case <-in.changed:
		case <-deadline:
			timedOut = true
		}
	}
}

// InjectObservation makes seen the poller's observation of target, with every field that is not zero, and then is
// [InjectMapped] on the poller's topic. From then on the poller never probes that target. Its Get and Refresh
// return that observation until another is injected or [watchers.Poller.Set] changes it, as a reconciler may.
//
// The poller need not be added to the manager. One that is added probes the targets that it lists until they are
// pinned, so to rule out every probe, leave it out or call [watchers.Poller.Pin] before [Start].
func InjectObservation[K comparable, T, V any, R comparable](t testing.TB, poller *watchers.Poller[K, T, V], observed *Observed[R], target T, seen watchers.Observation[V]) (reconcile.Result, error) {
	t.Helper()
	poller.Pin(target, seen)
	return InjectMapped(t, poller.Topic(), observed, target)
}
