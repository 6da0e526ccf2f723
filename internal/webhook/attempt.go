package webhook

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

const (
	attemptWorkers = 8
	// backgroundTimeout bounds a write that no review waits for.
	backgroundTimeout = 10 * time.Second
)

// attempt is a refused eviction that is not on its pod yet. The queue merges equal ones.
type attempt struct {
	pod  types.NamespacedName
	uid  types.UID
	user string
}

// record starts the deadline of a held pod, or notes that its drain is still trying. It returns the pod's
// deadline if it wrote or read a newer one than f has.
func (e *Eviction) record(ctx context.Context, f hold.Facts, held bool, user string) (*hold.Drain, error) {
	now := e.clock.Now() // The probe may have taken seconds, which must not shorten the deadline.
	var drain *hold.Drain
	var node *corev1.Node
	var started bool
	err := patchPod(ctx, e.client, e.cache, f.Pod, func(pod *corev1.Pod, patch *podstatus.Patch) (err error) {
		recorded := podstatus.Condition(pod, hold.ConditionDrain)
		switch started = recorded == nil && held; {
		case started:
			if node, err = e.cache.LiveNode(ctx, pod); err != nil {
				return err
			}
			start := hold.StartDrain(pod, node, user, now)
			patch.SetCondition(start)
			pod = podstatus.With(pod, start)
		case recorded != nil && hold.AttemptDue(pod, f.Options.Holds, now):
			again := *recorded
			again.LastProbeTime = metav1.NewTime(now)
			patch.SetCondition(again)
		}
		drain = hold.DrainOf(pod, f.Options)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if started {
		waiting := *drain
		waiting.RequestedBy = user // The earliest deadline may be that of max-hold.
		e.recorder.Record(ctx, f.Pod, hold.EventDrainRequested(waiting))
		if node != nil {
			e.recorder.Record(ctx, node, hold.EventDrainWaiting(f.Pod, waiting))
		}
	}
	return drain, nil
}

// recordLater is record for a held pod's refusal that cannot wait for a write.
func (e *Eviction) recordLater(r review, f hold.Facts) {
	if r.startsDeadline() && hold.AttemptDue(f.Pod, f.Options.Holds, f.Now) {
		e.attempts.Add(attempt{pod: r.pod, uid: f.Pod.UID, user: r.user})
	}
}

// NeedLeaderElection is false, since every replica admits evictions.
func (e *Eviction) NeedLeaderElection() bool { return false }

// Start records the queued attempts until ctx ends. One that fails is left to the drain's next attempt.
func (e *Eviction) Start(ctx context.Context) error {
	context.AfterFunc(ctx, e.attempts.ShutDown)
	var workers sync.WaitGroup
	for range attemptWorkers {
		workers.Go(func() {
			for next, closed := e.attempts.Get(); !closed && ctx.Err() == nil; next, closed = e.attempts.Get() {
				logger := log.FromContext(ctx).WithValues("pod", next.pod)
				if err := e.recordQueued(log.IntoContext(ctx, logger), next); err != nil && ctx.Err() == nil {
					logger.Error(err, "Could not record an eviction attempt")
				}
				e.attempts.Done(next)
			}
		})
	}
	workers.Wait()
	return nil
}

func (e *Eviction) recordQueued(ctx context.Context, a attempt) error {
	ctx, cancel := context.WithTimeout(ctx, backgroundTimeout)
	defer cancel()
	facts, verdict := e.recall(ctx, review{pod: a.pod, uid: &a.uid})
	if facts.Pod == nil {
		return nil
	}
	_, err := e.record(ctx, facts, verdict.Held, a.user)
	return err
}

// patchPod applies what edit asks for, reading the pod again whenever another writer got there first.
// It does nothing once the pod is gone or replaced.
func patchPod(ctx context.Context, c client.Client, pods *podcache.Cache, pod *corev1.Pod, edit func(*corev1.Pod, *podstatus.Patch) error) error {
	key, uid := client.ObjectKeyFromObject(pod), pod.UID
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if pod == nil {
			if pod, err = pods.LivePod(ctx, key); err != nil || pod == nil || pod.UID != uid {
				return err
			}
		}
		current := pod
		pod = nil
		patch := podstatus.NewPatch(current)
		if err := edit(current, patch); err != nil {
			return err
		}
		return patch.Apply(ctx, c)
	}))
}
