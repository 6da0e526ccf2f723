package deletion

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// shareDeadline starts the deadline of the other held pods in refused's terminating namespace or outdated ReplicaSet.
// Their controllers get no further than one refusal, and each pod would otherwise add a whole deadline to the wait.
func (r *reconciler) shareDeadline(ctx context.Context, refused *corev1.Pod, deletion hold.Deletion, start, now time.Time) error {
	parent, wholeNamespace := podcache.WorkloadKey(refused), deletion.Cause == hold.CauseNamespaceDeleted
	if wholeNamespace {
		parent = podcache.NamespaceKey(refused.Namespace)
	}
	var err error
	pods := r.cache.PodsUnder(parent)
	for i := range pods {
		pod := &pods[i]
		if pod.DeletionTimestamp != nil || !podstatus.IsTrue(pod, hold.ConditionHeld) || !hold.Outranks(pod, deletion.Cause) ||
			(!wholeNamespace && metav1.GetControllerOfNoCopy(pod).UID != metav1.GetControllerOfNoCopy(refused).UID) {
			continue
		}
		m, failure := r.cache.CachedMembership(ctx, pod)
		if failure == nil && r.cache.Options(pod, m).GuardsDeletes {
			patch := podstatus.NewPatch(pod)
			recorded := hold.RecordDeletion(patch, pod, deletion, start, now)
			if failure = patch.Apply(ctx, r.client); failure == nil {
				r.recorder.Record(ctx, pod, hold.EventDeleteRequested(*hold.WaitingDeletion(podstatus.With(pod, recorded), r.cache.Options(pod, m))))
			}
		}
		err = errors.Join(err, failure)
	}
	return err
}
