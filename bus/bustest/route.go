package bustest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// route is one way in which an event may reach the observed reconciler. It is guarded by Observed.mu.
type route[R comparable] struct {
	sources  []string // none for a plain subscription
	handling int      // how many of their handlers have yet to return
	idle     bool     // Its source was not started when the event was published.
	waiters  []*waiter[R]
}

// empty reports whether the handlers have returned without enqueuing anything.
func (r *route[R]) empty() bool { return r.handling == 0 && len(r.waiters) == 0 }

// complete reports whether something was enqueued and all of it has been reconciled.
func (r *route[R]) complete() bool {
	return r.handling == 0 && len(r.waiters) > 0 && !slices.ContainsFunc(r.waiters, func(w *waiter[R]) bool { return !w.ended })
}

// reconciling reports whether one of its reconciles has begun and not ended.
func (r *route[R]) reconciling() bool {
	return slices.ContainsFunc(r.waiters, func(w *waiter[R]) bool { return w.began && !w.ended })
}

func (r *route[R]) has(request R) bool {
	return slices.ContainsFunc(r.waiters, func(w *waiter[R]) bool { return w.request == request })
}

// mayExtend reports whether r has, or may yet get, all the requests of other and more.
func (r *route[R]) mayExtend(other *route[R]) bool {
	if r.handling > 0 {
		return !r.idle
	}
	return len(r.waiters) > len(other.waiters) &&
		!slices.ContainsFunc(other.waiters, func(w *waiter[R]) bool { return !r.has(w.request) })
}

// outcome merges what the reconciles of a complete route returned.
func (r *route[R]) outcome() (reconcile.Result, error) {
	result := r.waiters[0].result
	if len(r.waiters) == 1 {
		return result, r.waiters[0].err
	}
	var errs []error
	for _, w := range r.waiters {
		if after := w.result.RequeueAfter; after > 0 && (result.RequeueAfter <= 0 || after < result.RequeueAfter) {
			result = w.result
		}
		if w.err != nil {
			errs = append(errs, fmt.Errorf("reconciling %v: %w", w.request, w.err))
		}
	}
	return result, errors.Join(errs...)
}

// obstacle says why a route is not complete.
func (r *route[R]) obstacle() string {
	switch {
	case r.empty():
		return fmt.Sprintf("the handler of source %s enqueued nothing for this event", r.names())
	case r.handling > 0 && r.idle:
		return fmt.Sprintf("source %s was not started: give it to the controller, and start the manager", r.names())
	case r.handling > 0:
		return fmt.Sprintf("the handler of source %s has not returned after %s", r.names(), timeout)
	}
	for _, w := range r.waiters {
		if w.began && !w.ended {
			return fmt.Sprintf("the reconcile of %v began but has not returned after %s", w.request, timeout)
		}
	}
	missing := r.waiters[slices.IndexFunc(r.waiters, func(w *waiter[R]) bool { return !w.began })]
	advice := "check that the controller was given the observed reconciler, and that the handler adds no long delay"
	if len(r.sources) == 0 {
		advice = "check that the manager is started, that the controller watches this topic and enqueues its key, " +
			"and that it was given the observed reconciler"
	}
	return fmt.Sprintf("no reconcile of %v began within %s: %s", missing.request, timeout, advice)
}

func (r *route[R]) names() string { return `"` + strings.Join(r.sources, `" or "`) + `"` }
