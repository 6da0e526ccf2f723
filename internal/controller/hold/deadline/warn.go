package deadline

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/terminals"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

const (
	// finalLead is how long before the deadline the final warning comes, or a quarter of a short one.
	finalLead   = 5 * time.Minute
	warnTimeout = 5 * time.Second
	warnRetry   = 2 * time.Second
)

// dueWarning returns the condition to record for a warning that is due now, or nil, and when the
// next one is. A deadline that has moved is announced afresh.
func dueWarning(drain hold.Drain, given *corev1.PodCondition, now time.Time) (*corev1.PodCondition, time.Time) {
	at := metav1.NewTime(now)
	due := &corev1.PodCondition{
		Type: hold.ConditionWarned, Status: corev1.ConditionTrue, Reason: hold.ReasonFirstWarning,
		Message: drain.Ending(), LastTransitionTime: at, LastProbeTime: at,
	}
	next := drain.Deadline.Add(-min(finalLead, drain.Deadline.Sub(drain.Since)/4))
	switch {
	case now.Before(next):
	case now.Before(drain.Deadline):
		due.Reason, next = hold.ReasonFinalWarning, drain.Deadline
	case drain.Cause == "":
		return nil, time.Time{} // The drain's next attempt evicts the pod, and the webhook says so.
	default:
		due.Reason, next = hold.ReasonExpired, time.Time{}
	}
	if given != nil && given.Reason == due.Reason && given.Message == due.Message {
		return nil, next
	}
	return due, next
}

// warningOf words drain for the terminals.
func warningOf(drain hold.Drain, now time.Time) trackerapi.Warning {
	warning := trackerapi.Warning{Kind: trackerapi.WarnExpired, Cause: drain.Cause.ForTracker(), RequestedBy: drain.RequestedBy, Deadline: drain.Deadline}
	if now.Before(drain.Deadline) {
		left := min(drain.Deadline.Sub(now), drain.Deadline.Sub(drain.Since))
		warning.SecondsLeft = max(1, int(left.Round(time.Second).Seconds()))
		warning.Kind = map[hold.Cause]trackerapi.WarningKind{hold.CauseReturned: trackerapi.WarnReturned, hold.CauseMaxHold: trackerapi.WarnMaxHold}[drain.Cause]
	}
	return warning
}

// warn tells the terminals what they do not know yet, and returns when there may be more to tell.
func (r *reconciler) warn(ctx context.Context, pod *corev1.Pod, managed bool, options hold.Options, now time.Time) (time.Time, error) {
	drain, given := hold.DrainOf(pod, options), podstatus.Condition(pod, hold.ConditionWarned)
	switch {
	case drain == nil && given != nil:
		// The news would reassure people in a pod that nothing protects any more.
		protected := managed && options.Released == "" && !options.ReleaseOnce && (given.Reason != hold.ReasonExpired || hold.InUse(pod))
		if protected && !r.announceCancelled(ctx, pod) {
			return now.Add(warnRetry), nil
		}
		r.forget(client.ObjectKeyFromObject(pod))
		patch := podstatus.NewPatch(pod).Unlocked()
		patch.RemoveCondition(hold.ConditionWarned)
		return time.Time{}, patch.Apply(ctx, r.client)
	case drain == nil || !managed || !hold.InUse(pod):
		return time.Time{}, nil
	}
	due, next := dueWarning(*drain, given, now)
	if due == nil {
		return now.Add(requeue.Until(now, next, r.warnLatecomers(ctx, pod, *drain, given, now))), nil
	}
	if !r.send(ctx, pod, *drain, r.lastSeen(pod), audience{}, nil, now) {
		return now.Add(warnRetry), nil // An Event reports it, and the deadline does not wait for a tracker.
	}
	// The warning cannot be taken back, so a conflict with another writer must not keep it from being recorded.
	patch := podstatus.NewPatch(pod).Unlocked()
	patch.SetCondition(*due)
	return next, patch.Apply(ctx, r.client)
}

// warnLatecomers repeats the current warning to terminals that were opened since, or could not be written. It
// returns when to try again, or zero.
func (r *reconciler) warnLatecomers(ctx context.Context, pod *corev1.Pod, drain hold.Drain, given *corev1.PodCondition, now time.Time) time.Time {
	stored, _ := r.told.Load(client.ObjectKeyFromObject(pod))
	told, _ := stored.(audience)
	if told.uid != pod.UID && given != nil {
		// An earlier process gave the warning.
		at := cmp.Or(given.LastProbeTime, given.LastTransitionTime).Time
		told = audience{at: at, before: at}
	}
	seen := r.lastSeen(pod)
	missed, names, wait := told.latecomers(pod, seen, now)
	if missed {
		r.send(ctx, pod, drain, seen, told, names, now)
		return now.Add(requeue.Until(now, wait, now.Add(warnRetry))) // Some or all of them may have to be tried again.
	}
	return wait
}

// send warns the named terminals, or all, after which everyone in seen has been told. It reports whether
// there is no use in trying again.
func (r *reconciler) send(ctx context.Context, pod *corev1.Pod, drain hold.Drain, seen hold.Observation, earlier audience, names []string, now time.Time) bool {
	warning := warningOf(drain, now)
	warning.Terminals = names
	sending, cancel := context.WithTimeout(ctx, warnTimeout)
	defer cancel()
	result, err := r.tell(sending, pod, warning)

	var standing []events.Event
	if problem := undelivered(result, err); problem != "" {
		standing = append(standing, hold.EventWarningNotDelivered(drain, problem))
	}
	r.recorder.RecordOngoing(ctx, pod, standing...)
	if err != nil && !terminals.Unsupported(err) {
		return false
	}
	r.told.Store(client.ObjectKeyFromObject(pod), audience{uid: pod.UID, at: now, told: seen.Value, failed: earlier.stillFailing(result.Failures)})
	if result.Written > 0 {
		r.recorder.Record(ctx, pod, hold.EventDrainWarned(drain, result.Written))
	}
	return true
}

// announceCancelled takes back a warning, and reports whether there is no use in trying again.
func (r *reconciler) announceCancelled(ctx context.Context, pod *corev1.Pod) bool {
	ctx, cancel := context.WithTimeout(ctx, warnTimeout)
	defer cancel()
	_, err := r.tell(ctx, pod, trackerapi.Warning{Kind: trackerapi.WarnCancelled})
	return err == nil || terminals.Unsupported(err) || !podstatus.IsTrue(pod, hold.ConditionHeld)
}

// undelivered says who could not be told and why, or returns "".
func undelivered(result trackerapi.WarnResult, err error) string {
	switch {
	case terminals.Unsupported(err):
		return "the pod's tracker cannot write to terminals, or is too old for this message; use a current holdfast-tracker"
	case err != nil:
		return err.Error()
	case len(result.Failures) == 0:
		return ""
	}
	failures := make([]string, len(result.Failures))
	for i, failure := range result.Failures {
		failures[i] = failure.Terminal + ": " + failure.Error
	}
	return fmt.Sprintf("the tracker could not write to every terminal (a sidecar must run as the same user and group as the shell, and under the same AppArmor profile): %s", strings.Join(failures, "; "))
}
