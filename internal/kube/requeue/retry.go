// Package requeue holds the retry policy that all our controllers share.
package requeue

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Options returns a controller's options. Backoff stops at seconds, not at the default quarter of an
// hour, so that an API outage does not leave a pod unprotected long after it ends.
func Options(workers int) controller.Options { return TypedOptions[reconcile.Request](workers) }

// TypedOptions is Options for a controller with its own type of request.
func TypedOptions[R comparable](workers int) controller.TypedOptions[R] {
	return controller.TypedOptions[R]{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[R](20*time.Millisecond, 10*time.Second),
		ReconciliationTimeout:   time.Minute,
	}
}

// At asks for another pass at the earliest of times, ignoring those that are zero or past.
func At(now time.Time, times ...time.Time) reconcile.Result {
	var result reconcile.Result
	for _, t := range times {
		if wait := t.Sub(now); wait > 0 && (result.RequeueAfter == 0 || wait < result.RequeueAfter) {
			result.RequeueAfter = wait
		}
	}
	return result
}

// OnError turns err into a result. Losing a race with another writer is routine with a cache, and
// earns another look instead of an error in the log.
func OnError(err error) (reconcile.Result, error) {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return reconcile.Result{RequeueAfter: 200 * time.Millisecond}, nil
	}
	return reconcile.Result{}, err
}
