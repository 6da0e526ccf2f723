// Package status writes the conditions, status and finalizers of our own custom resources.
package status

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

const maxMessage = 2048

// State is the content of a condition.
type State struct {
	True            bool
	Reason, Message string
}

// SetCondition sets one of obj's conditions.
func SetCondition(obj metav1.Object, conditions *[]metav1.Condition, kind string, state State) {
	status := metav1.ConditionFalse
	if state.True {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type: kind, Status: status, Reason: state.Reason, Message: plaintext.Line(state.Message, maxMessage), ObservedGeneration: obj.GetGeneration(),
	})
}

// Write writes obj's status if it differs from before's, and updates obj. It fails with
// a conflict if the object has changed since before was read.
func Write(ctx context.Context, c client.Client, before, obj client.Object) error {
	if equality.Semantic.DeepEqual(before, obj) {
		return nil
	}
	// Not a merge patch, which would leave out a count that is zero and was never stored.
	if err := c.Status().Update(ctx, obj); err != nil {
		return fmt.Errorf("write the status: %w", err)
	}
	return nil
}

// AddFinalizer adds a finalizer unless it is there, and updates obj.
func AddFinalizer(ctx context.Context, c client.Client, obj client.Object, finalizer string) error {
	return editFinalizers(ctx, c, obj, finalizer, controllerutil.AddFinalizer)
}

// RemoveFinalizer removes a finalizer if it is there, and updates obj.
func RemoveFinalizer(ctx context.Context, c client.Client, obj client.Object, finalizer string) error {
	return client.IgnoreNotFound(editFinalizers(ctx, c, obj, finalizer, controllerutil.RemoveFinalizer))
}

func editFinalizers(ctx context.Context, c client.Client, obj client.Object, finalizer string, edit func(client.Object, string) bool) error {
	before := obj.DeepCopyObject().(client.Object)
	if !edit(obj, finalizer) {
		return nil
	}
	if err := c.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("write finalizer %s: %w", finalizer, err)
	}
	return nil
}

// Gauge returns the value of a metric that mirrors a condition.
func Gauge(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
