// Package requeue decides when a controller looks at an object again: after an error, after a wait, or
// because a related object has changed. All our controllers share these rules.
package requeue

import (
	"time"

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
