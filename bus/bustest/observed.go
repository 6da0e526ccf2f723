package bustest

import (
	"context"
	"errors"
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

var errPanicked = errors.New("bustest: the reconciler panicked")

// Observed is a reconciler whose reconciles [Inject] can wait for.
type Observed[K comparable] struct {
	reconciler reconcile.TypedReconciler[K]

	mu          sync.Mutex
	waiting     map[K][]*waiter[K] // for the next reconcile of each key to begin
	controllers []*controller      // those that are known to call it
}

// Observe wraps reconciler. Give the controller the wrapper in its place.
func Observe[K comparable](reconciler reconcile.TypedReconciler[K]) *Observed[K] {
	return &Observed[K]{reconciler: reconciler, waiting: map[K][]*waiter[K]{}}
}

// Reconcile calls the wrapped reconciler and passes on its result or panic.
func (o *Observed[K]) Reconcile(ctx context.Context, key K) (result reconcile.Result, err error) {
	// A controller that reaches o through another reconciler is known only by its context.
	if c := controllerOf(ctx); c != nil {
		o.attach(c)
	}
	o.mu.Lock()
	waiters := o.waiting[key]
	delete(o.waiting, key)
	for _, w := range waiters {
		w.began = true
	}
	o.mu.Unlock()

	err = errPanicked // The waiters get this if the call below does not return.
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, w := range waiters {
			w.ended, w.result, w.err = true, result, err
			w.notify()
		}
	}()
	return o.reconciler.Reconcile(ctx, key)
}

func (o *Observed[K]) attach(c *controller) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !slices.Contains(o.controllers, c) {
		o.controllers = append(o.controllers, c)
	}
}

// expect returns a waiter for the next reconcile of key to begin. It must be called with mu held.
func (o *Observed[K]) expect(key K, notify func()) *waiter[K] {
	w := &waiter[K]{request: key, notify: notify}
	o.waiting[key] = append(o.waiting[key], w)
	return w
}
