package deletion

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/owner"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// finish deletes a pod whose owner or namespace is being deleted, once its hold has ended. Other controllers
// try again when the pod changes, but the garbage collector and the namespace controller only back off.
func (r *reconciler) finish(ctx context.Context, key types.NamespacedName, now time.Time) (over string, wait time.Duration, err error) {
	pod, err := r.cache.LivePod(ctx, key)
	if err != nil || !waits(pod) {
		return "", 0, err
	}
	waiting := hold.WaitingDeletion(pod, hold.Options{})
	deletion := waiting.Deletion()
	if deletion.Cause == hold.CauseNamespaceDeleted && !slices.Contains(r.cache.ParentKinds(), hold.KindNamespace) {
		return "", 0, nil // We may not read the namespace, so the rest is left to its controller.
	}
	if over, err := r.rescued(ctx, pod, deletion.Cause); err != nil || over != "" {
		return over, 0, err
	}
	if podstatus.IsTrue(pod, hold.ConditionHeld) {
		// The end of the hold changes the pod, which brings it back here.
		if deletion.Cause == hold.CauseNamespaceDeleted {
			// The others take the same start, which is rounded up again as it is stored.
			return "", slowRecheck, r.shareDeadline(ctx, pod, deletion, waiting.Since.Add(-time.Second), now)
		}
		return "", 0, nil
	}

	facts, err := r.cache.Facts(ctx, pod, r.watcher.Refresh, now)
	if verdict := hold.Decide(facts); err != nil || verdict.Held || verdict.Unsure {
		return "", recheck, err
	}
	err = r.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion})
	if apierrors.IsForbidden(err) {
		// Someone has just come in, or we lack the permission. Kubernetes goes on trying either way.
		log.FromContext(ctx).Info("Could not delete a pod whose hold has ended", "cause", err.Error())
		return "", slowRecheck, nil
	} else if err != nil {
		return "", 0, client.IgnoreNotFound(fmt.Errorf("delete the pod: %w", err))
	}
	r.recorder.Record(ctx, pod, hold.EventDeleted(deletion))
	return "", 0, nil
}

// rescued says why Kubernetes would no longer delete pod, or returns "".
func (r *reconciler) rescued(ctx context.Context, pod *corev1.Pod, cause hold.Cause) (string, error) {
	switch cause {
	case hold.CauseOwnerDeleted:
		if !hold.SameOwners(pod) {
			return "the pod's owners have changed", nil
		}
		// For a kind of owner that we may not read, the garbage collector's own attempt is the evidence.
		if stands, err := owner.Stands(ctx, r.live, pod); err != nil || !stands {
			return "", err
		}
		return "the pod's owner still exists", nil
	case hold.CauseNamespaceDeleted:
		namespace, err := r.cache.LiveParent(ctx, podcache.NamespaceKey(pod.Namespace))
		if err != nil || (namespace != nil && namespace.DeletionTimestamp != nil) {
			return "", err
		}
		return "the namespace is not terminating", nil
	}
	return "another delete has taken its place", nil
}
