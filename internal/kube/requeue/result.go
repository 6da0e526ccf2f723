package requeue

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Result turns the outcome of a reconcile into its return values.
//
//   - With no error, or a stalled Problem, the next reconcile comes after the shortest positive wait, if any.
//   - A waiting Problem adds its RetryAfter to those waits.
//   - A Conflict or NotFound usually means that the cache was behind another writer. It is retried
//     with backoff, and does not count as a failed reconcile.
//   - Any other error is transient. It is returned, so that controller-runtime logs it and backs off.
//
// Each part of a joined error is judged alone, and the one that comes last in this list decides.
func Result(ctx context.Context, err error, waits ...time.Duration) (reconcile.Result, error) {
	var conflict, notFound bool
	for _, cause := range causes(err) {
		switch problem := AsProblem(cause); {
		case problem != nil:
			waits = append(waits, problem.RetryAfter)
		case apierrors.IsConflict(cause):
			conflict = true
		case apierrors.IsNotFound(cause):
			notFound = true
		default:
			return reconcile.Result{}, err
		}
	}
	if notFound {
		// A NotFound can also last, as when a CRD has been removed, so it must leave a trace.
		log.FromContext(ctx).Info("Trying again, because an object was not found", "cause", err.Error())
	}
	if conflict || notFound {
		return reconcile.Result{Requeue: true}, nil // No other result backs off without logging an error.
	}
	return reconcile.Result{RequeueAfter: shortest(waits)}, nil
}

// Until returns the wait from now to the earliest of times that is still to come, or zero if none is.
func Until(now time.Time, times ...time.Time) time.Duration {
	waits := make([]time.Duration, len(times))
	for i, t := range times {
		waits[i] = t.Sub(now)
	}
	return shortest(waits)
}

func shortest(waits []time.Duration) (least time.Duration) {
	for _, wait := range waits {
		if wait > 0 && (least == 0 || wait < least) {
			least = wait
		}
	}
	return least
}

// causes returns the innermost errors of err, which has several if it is or wraps a joined error.
func causes(err error) (found []error) {
	switch wrapper := err.(type) { //nolint:errorlint // errors.As would stop at the first match in the tree.
	case nil:
		return nil
	case interface{ Unwrap() []error }:
		for _, part := range wrapper.Unwrap() {
			found = append(found, causes(part)...)
		}
	case interface{ Unwrap() error }:
		found = causes(wrapper.Unwrap())
	}
	if len(found) == 0 {
		return []error{err}
	}
	return found
}
