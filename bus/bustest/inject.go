package bustest

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
)

const injectTimeout = 30 * time.Second

var errPanicked = errors.New("bustest: the reconciler panicked")

// Observed is a reconciler whose reconciles [Inject] can wait for.
type Observed[K comparable] struct {
	reconciler reconcile.TypedReconciler[K]

	mu      sync.Mutex
	waiting map[K][]*waiter // for the next reconcile of each key to begin
}

type waiter struct {
	began  bool // guarded by Observed.mu
	done   chan struct{}
	result reconcile.Result
	err    error
}

// Observe wraps reconciler. Give the controller the wrapper in its place.
func Observe[K comparable](reconciler reconcile.TypedReconciler[K]) *Observed[K] {
	return &Observed[K]{reconciler: reconciler, waiting: map[K][]*waiter{}}
}

// Reconcile calls the wrapped reconciler and passes on its result or panic.
func (o *Observed[K]) Reconcile(ctx context.Context, key K) (result reconcile.Result, err error) {
	o.mu.Lock()
	waiters := o.waiting[key]
	delete(o.waiting, key)
	for _, w := range waiters {
		w.began = true
	}
	o.mu.Unlock()

	err = errPanicked // The waiters get this if the call below does not return.
	defer func() {
		for _, w := range waiters {
			w.result, w.err = result, err
			close(w.done)
		}
	}()
	return o.reconciler.Reconcile(ctx, key)
}

// Inject publishes value, waits for a reconcile of its key that began after the publication, and returns what
// that reconcile returned; a panic is returned as an error. If none has ended within 30 seconds, Inject fails
// the test, so call it from the test's goroutine.
func Inject[K comparable, T any](t testing.TB, topic *bus.Topic[K, T], observed *Observed[K], value T) (reconcile.Result, error) {
	t.Helper()
	key := topic.Key(value)
	w := &waiter{done: make(chan struct{})}

	// Under the lock, so that no reconcile can begin between the two steps.
	observed.mu.Lock()
	observed.waiting[key] = append(observed.waiting[key], w)
	topic.Publish(value)
	observed.mu.Unlock()

	select {
	case <-w.done:
		return w.result, w.err
	case <-time.After(injectTimeout):
	}

	observed.mu.Lock()
	began := w.began
	observed.mu.Unlock()
	if began {
		t.Fatalf("bustest: the reconcile of %v began but has not returned after %s", key, injectTimeout)
	} else {
		t.Fatalf("bustest: no reconcile of %v began within %s: check that the manager is started, "+
			"that the controller watches this topic, and that it was given the observed reconciler", key, injectTimeout)
	}
	return reconcile.Result{}, context.DeadlineExceeded
}
