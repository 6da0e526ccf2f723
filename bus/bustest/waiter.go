package bustest

import (
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// waiter follows one reconcile. It is guarded by Observed.mu, and does not change once it has ended.
type waiter[K comparable] struct {
	request      K
	notify       func()
	began, ended bool
	result       reconcile.Result
	err          error
}

// appendNew appends those of more whose request is not yet in waiters.
func appendNew[K comparable](waiters []*waiter[K], more ...*waiter[K]) []*waiter[K] {
	for _, w := range more {
		if !slices.ContainsFunc(waiters, func(old *waiter[K]) bool { return old.request == w.request }) {
			waiters = append(waiters, w)
		}
	}
	return waiters
}

// outcome merges what one or more ended reconciles returned.
func outcome[K comparable](waiters []*waiter[K]) (reconcile.Result, error) {
	result := waiters[0].result
	if len(waiters) == 1 {
		return result, waiters[0].err
	}
	var errs []error
	for _, w := range waiters {
		if after := w.result.RequeueAfter; after > 0 && (result.RequeueAfter <= 0 || after < result.RequeueAfter) {
			result = w.result
		}
		if w.err != nil {
			errs = append(errs, fmt.Errorf("reconciling %v: %w", w.request, w.err))
		}
	}
	return result, errors.Join(errs...)
}
