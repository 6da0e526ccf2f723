package signal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/signal"
	"github.com/holdfast-operator/holdfast/internal/signal/source"
	"github.com/holdfast-operator/holdfast/watchers"
)

type observation = watchers.Observation[source.Answer]

// report writes the Signal's status, metrics and Events. It returns when unknownTimeout will run out, or zero.
func (r *reconciler) report(ctx context.Context, s *v1alpha1.Signal, run *run, seen observation, o outcome, now time.Time) (time.Time, error) {
	before, known := s.DeepCopy(), knownState(seen)
	// Until this version of the spec has had an answer, a failure is more likely a mistake than an outage.
	last := meta.FindStatusCondition(before.Status.Conditions, v1alpha1.ConditionReady)
	wasReady := last != nil && last.Status == metav1.ConditionTrue && last.ObservedGeneration == s.Generation

	st := &s.Status
	st.ObservedGeneration, st.Matched, st.Affected = s.Generation, int32(o.Matched), int32(o.Affected)
	status.SetCondition(s, &st.Conditions, v1alpha1.ConditionKnown, known)
	var timesOutAt time.Time
	if known.True {
		st.Selected, st.Pending, st.Unmatched = int32(o.Selected), int32(o.Pending), int32(o.Unmatched)
		status.SetCondition(s, &st.Conditions, v1alpha1.ConditionBreakerOpen, breakerState(o.Decision))
		status.SetCondition(s, &st.Conditions, v1alpha1.ConditionWarning, r.warningState(ctx, s, o.Decision))
	} else if wasReady {
		// The condition has the start of the failures, so a restart does not reset the timeout.
		since := meta.FindStatusCondition(st.Conditions, v1alpha1.ConditionKnown).LastTransitionTime.Truncate(time.Second)
		timesOutAt = apitime.Deadline(since, run.view.plan.UnknownTimeout)
	}
	ready := readyState(known, now.Before(timesOutAt), o)
	status.SetCondition(s, &st.Conditions, v1alpha1.ConditionReady, ready)
	if err := status.Write(ctx, r.client, before, s); err != nil {
		return time.Time{}, err
	}
	r.publish(ctx, s)
	return timesOutAt, nil
}

// reportProblem is for a Signal that cannot be carried out. The counts stay, as the effects do.
func (r *reconciler) reportProblem(ctx context.Context, s *v1alpha1.Signal, problem *requeue.Problem) error {
	before := s.DeepCopy()
	s.Status.ObservedGeneration = s.Generation
	for _, stale := range []string{v1alpha1.ConditionKnown, v1alpha1.ConditionBreakerOpen, v1alpha1.ConditionWarning} {
		meta.RemoveStatusCondition(&s.Status.Conditions, stale)
	}
	status.SetCondition(s, &s.Status.Conditions, v1alpha1.ConditionReady, status.State{Reason: problem.Reason, Message: problem.Message})
	if err := status.Write(ctx, r.client, before, s); err != nil {
		return err
	}
	r.publish(ctx, s)
	return nil
}

// publish has the metrics and Events follow the status.
func (r *reconciler) publish(ctx context.Context, s *v1alpha1.Signal) {
	setMetrics(s)
	var ongoing []events.Event
	for _, c := range s.Status.Conditions {
		switch on := c.Status == metav1.ConditionTrue; {
		case c.Type == v1alpha1.ConditionBreakerOpen && on:
			ongoing = append(ongoing, breakerOpenEvent)
		case (c.Type == v1alpha1.ConditionReady || c.Type == v1alpha1.ConditionKnown) && !on && (len(ongoing) == 0 || ongoing[0].Message != c.Message):
			ongoing = append(ongoing, conditionEvent(c))
		}
	}
	r.recorder.RecordOngoing(ctx, s, ongoing...)
}

// checkWake returns what would make every wake fail, or nil.
func (r *reconciler) checkWake(ctx context.Context, s *v1alpha1.Signal) error {
	if s.Spec.Wake == nil {
		return nil
	}
	if !r.servesWakes {
		return errors.New("this install does not serve wakes: start the operator with --wake-bind-address, which the chart's wake.enabled does")
	}
	_, err := r.secrets.Token(ctx, s.Spec.Wake.TokenSecretRef)
	return err
}

func knownState(seen observation) status.State {
	switch problem := requeue.AsProblem(seen.Err); {
	case seen.Err == nil:
		return status.State{True: true, Reason: signal.ReasonAnswered, Message: seen.Value.Summary}
	case problem != nil:
		return status.State{Reason: problem.Reason, Message: problem.Message}
	case errors.Is(seen.Err, context.DeadlineExceeded):
		return status.State{Reason: signal.ReasonUnreachable, Message: "the poll timed out after watchers.signal.timeout"}
	}
	return status.State{Reason: signal.ReasonUnreachable, Message: seen.Err.Error()}
}

func readyState(known status.State, withinTimeout bool, o outcome) status.State {
	switch {
	case known.Reason == requeue.ReasonInvalidSpec:
		return known
	case o.failed > 0:
		return status.State{Reason: signal.ReasonWriteFailed, Message: fmt.Sprintf("%d of the objects cannot be written, such as %v", o.failed, o.failure)}
	case !known.True && !withinTimeout:
		return status.State{Reason: signal.ReasonUnknown, Message: "Effects stay as they are: " + known.Message}
	}
	return status.State{True: true, Reason: signal.ReasonInForce, Message: "The effect follows the latest answer"}
}

func breakerState(d signal.Decision) status.State {
	if !d.BreakerOpen {
		return status.State{Reason: signal.ReasonWithinMaxAffected, Message: "No list selects more than maxAffected allows"}
	}
	return status.State{True: true, Reason: signal.ReasonTooManySelected, Message: fmt.Sprintf(
		"%d of %d are selected and maxAffected allows %d, so nothing new is affected. If the answer is right, raise maxAffected", d.Selected, d.Matched, d.Limit)}
}

func (r *reconciler) warningState(ctx context.Context, s *v1alpha1.Signal, d signal.Decision) status.State {
	switch {
	case s.Spec.Effect.Hold && !r.settings.Get().Features.Holds:
		return status.State{True: true, Reason: signal.ReasonHoldsOff, Message: "No pod is held, because the setting features.holds is off"}
	case d.NotOptedIn > 0:
		return status.State{True: true, Reason: signal.ReasonNotOptedIn, Message: fmt.Sprintf(
			"%d of the selected pods cannot be held, because they have not opted in with the label holdfast.dev/protect", d.NotOptedIn)}
	case d.Overruled > 0:
		return status.State{True: true, Reason: signal.ReasonOverruled, Message: fmt.Sprintf(
			"On %d of the objects, a Signal whose name sorts earlier gives one of the same keys another value", d.Overruled)}
	}
	if err := r.checkWake(ctx, s); err != nil {
		return status.State{True: true, Reason: signal.ReasonWakeUnusable, Message: "No wake can work: " + err.Error()}
	}
	return status.State{Reason: signal.ReasonNoWarning, Message: "Nothing looks wrong"}
}
