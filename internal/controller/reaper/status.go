package reaper

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kinds"
	"github.com/holdfast-operator/holdfast/internal/notice"
	"github.com/holdfast-operator/holdfast/internal/resource"
	"github.com/holdfast-operator/holdfast/watchers"
)

// report writes the policy's status, metrics and Events. It has a problem or a run.
func (r *policyReconciler) report(ctx context.Context, policy *v1alpha1.HeartbeatPolicy, run *run, problem *kinds.Problem) error {
	var census watchers.Census
	var deleting int
	var firstDeleting string
	var readiness resource.State
	if problem != nil {
		readiness = resource.State{Reason: problem.Reason, Message: problem.Message}
	} else {
		census = run.fleet.Census()
		deleting, firstDeleting = run.inFlight()
		readiness = readinessOf(run.plan, census)
	}

	before := policy.DeepCopy()
	status := &policy.Status
	status.ObservedGeneration = policy.Generation
	status.Deleting, status.ObservedSince = int32(deleting), nil
	resource.SetCondition(policy, &status.Conditions, v1alpha1.ConditionReady, readiness)
	// A run that has not scanned yet knows nothing, and its predecessor's counts are the better guess.
	if problem != nil || !census.ObservedSince.IsZero() {
		status.Matched, status.Healthy, status.Stale, status.Marked = int32(census.Members), int32(census.Healthy), int32(census.Stale), int32(census.Marked)
		status.Pending, status.Exempt, status.Unreadable = int32(census.Pending), int32(census.Exempt), int32(census.Unreadable)
		resource.SetCondition(policy, &status.Conditions, v1alpha1.ConditionBreakerOpen, resource.Breaker(census))
	}
	if !census.ObservedSince.IsZero() {
		status.ObservedSince = new(metav1.NewTime(census.ObservedSince.Truncate(time.Second)))
	}
	if err := resource.WriteStatus(ctx, r.client, before, policy); err != nil {
		return err
	}
	setMetrics(policy, readiness.True, census.BreakerOpen)

	var notices []notice.Notice
	if !readiness.True && readiness.Reason != reasonStarting {
		notices = append(notices, notice.Notice{Warning: true, Reason: readiness.Reason, Message: readiness.Message})
	}
	if census.BreakerOpen {
		notices = append(notices, notice.Notice{Warning: true, Reason: v1alpha1.ConditionBreakerOpen, Message: "More objects are stale than maxStale allows, so none is deleted"})
	}
	if deleting >= int(policy.Spec.MaxConcurrent) && census.Stale > 0 {
		notices = append(notices, notice.Notice{Reason: "MaxConcurrent", Message: "Further deletions wait for those in flight, such as " + firstDeleting})
	}
	r.board.Standing(ctx, policy, notices...)
	return nil
}

const (
	reasonStarting = "Starting"
	reasonBroken   = "ObservationBroken"
)

func readinessOf(p *plan, census watchers.Census) resource.State {
	switch {
	case census.Err != nil && !starting(census.Err):
		return resource.State{Reason: reasonBroken, Message: "Nothing is marked or deleted: " + census.Err.Error()}
	case census.ObservedSince.IsZero():
		return resource.State{Reason: reasonStarting, Message: "The objects are being listed"}
	case len(census.UnseenSignals) > 0:
		names := make([]string, len(census.UnseenSignals))
		for i, signal := range census.UnseenSignals {
			names[i] = p.source.Names[signal]
		}
		return resource.State{Reason: "NoHeartbeats", Message: fmt.Sprintf(
			"No matched object has %s. That looks like a typo in spec.heartbeat, so nothing is marked or deleted", strings.Join(names, " or "))}
	case census.Unreadable > 0 && census.Unreadable == census.Members-census.Exempt:
		return resource.State{Reason: "Unreadable", Message: "No matched object's heartbeat can be read. Their HeartbeatUnreadable Events say why"}
	}
	return resource.State{True: true, Reason: "Observing", Message: fmt.Sprintf(
		"Silence counts from %s, when unbroken observation began", census.ObservedSince.UTC().Format(time.RFC3339))}
}
