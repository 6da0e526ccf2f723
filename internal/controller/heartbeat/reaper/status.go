package reaper

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
	"github.com/holdfast-operator/holdfast/watchers"
)

// report writes the policy's status, metrics and Events. It uses run only if problem is nil.
func (r *policyReconciler) report(ctx context.Context, policy *v1alpha1.HeartbeatPolicy, run *run, problem *requeue.Problem) error {
	var census watchers.Census
	var deleting int
	var firstDeleting string
	var readiness status.State
	var warnings []status.State
	if problem != nil {
		readiness = status.State{Reason: problem.Reason, Message: problem.Message}
	} else {
		census = run.fleet.Census()
		deleting, firstDeleting = run.index.inFlight()
		readiness = readinessOf(run.plan, census)
		scans := r.Settings.Get().Watchers.Heartbeat
		warnings = slices.Concat(warningsOf(run, scans.Interval), rateWarning(scans, len(r.runs.All())))
	}

	before := policy.DeepCopy()
	s := &policy.Status
	s.ObservedGeneration = policy.Generation
	s.Deleting, s.ObservedSince = int32(deleting), nil
	status.SetCondition(policy, &s.Conditions, v1alpha1.ConditionReady, readiness)
	// A run has no counts before its first scan, so the status keeps those of the previous run until then.
	if problem != nil || !census.ObservedSince.IsZero() {
		s.Matched, s.Healthy, s.Stale, s.Marked = int32(census.Members), int32(census.Healthy), int32(census.Stale), int32(census.Marked)
		s.Pending, s.Exempt, s.Unreadable = int32(census.Pending), int32(census.Exempt), int32(census.Unreadable)
		status.SetCondition(policy, &s.Conditions, v1alpha1.ConditionBreakerOpen, heartbeat.PolicyBreaker(census, policy.Name))
		status.SetCondition(policy, &s.Conditions, v1alpha1.ConditionWarning, summarize(warnings))
	}
	if !census.ObservedSince.IsZero() {
		s.ObservedSince = new(metav1.NewTime(census.ObservedSince.Truncate(time.Second)))
	}
	if err := status.Write(ctx, r.client, before, policy); err != nil {
		return err
	}
	setMetrics(policy, readiness.True, census.BreakerOpen)

	var ongoing []events.Event
	if !readiness.True && readiness.Reason != heartbeat.ReasonStarting {
		ongoing = append(ongoing, conditionEvent(readiness))
	}
	if !census.ObservedSince.IsZero() {
		for _, warning := range warnings {
			ongoing = append(ongoing, conditionEvent(warning))
		}
	}
	if census.BreakerOpen {
		ongoing = append(ongoing, breakerOpenEvent)
	}
	if deleting >= int(policy.Spec.MaxConcurrent) && census.Stale > 0 {
		ongoing = append(ongoing, maxConcurrentEvent(firstDeleting))
	}
	r.recorder.RecordOngoing(ctx, policy, ongoing...)
	return nil
}

func readinessOf(p *plan, census watchers.Census) status.State {
	switch {
	case broken(census):
		return status.State{Reason: heartbeat.ReasonObservationBroken, Message: "Nothing is marked or deleted: " + census.Err.Error()}
	case census.ObservedSince.IsZero():
		return status.State{Reason: heartbeat.ReasonStarting, Message: "The objects are being listed"}
	case len(census.UnseenSignals) > 0:
		names := make([]string, len(census.UnseenSignals))
		for i, signal := range census.UnseenSignals {
			names[i] = p.source.Names[signal]
		}
		return status.State{Reason: heartbeat.ReasonNoHeartbeats, Message: fmt.Sprintf(
			"No matched object has %s. That looks like a typo in spec.heartbeat, so nothing is marked or deleted", strings.Join(names, " or "))}
	case census.Unreadable > 0 && census.Unreadable == census.Members-census.Exempt:
		return status.State{Reason: heartbeat.ReasonUnreadable, Message: "No matched object's heartbeat can be read. Their HeartbeatUnreadable Events say why"}
	case census.SlowPeriod > 0:
		return status.State{Reason: heartbeat.ReasonSlowHeartbeats, Message: fmt.Sprintf(
			"Heartbeats come about every %s, which is slower than staleAfter (%s), so nothing is deleted. Set staleAfter to %s or more, or use a faster heartbeat",
			duration.Format(census.SlowPeriod.Round(time.Second)), p.policy.Spec.StaleAfter, duration.Format(3*census.SlowPeriod.Round(time.Second)))}
	}
	return status.State{True: true, Reason: heartbeat.ReasonObserving, Message: fmt.Sprintf(
		"Silence counts from %s, when unbroken observation began", census.ObservedSince.UTC().Format(time.RFC3339))}
}
