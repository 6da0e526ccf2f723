package deadline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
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
	if !now.Before(drain.Deadline) {
		return nil, time.Time{}
	}
	finalAt := drain.Deadline.Add(-min(finalLead, drain.Deadline.Sub(drain.Since)/4))
	due := &corev1.PodCondition{
		Type: hold.ConditionWarned, Status: corev1.ConditionTrue, Reason: hold.ReasonFirstWarning,
		Message: drain.Ending(), LastTransitionTime: metav1.NewTime(now),
	}
	if !now.Before(finalAt) {
		due.Reason = hold.ReasonFinalWarning
	}
	if given != nil && given.Reason == due.Reason && given.Message == due.Message {
		return nil, finalAt
	}
	return due, finalAt
}

// warn gives the warning that is due, if any, and returns when the next one is due or this one should be retried.
func (r *reconciler) warn(ctx context.Context, pod *corev1.Pod, now time.Time) (time.Time, error) {
	membership, err := r.cache.Membership(ctx, pod)
	if err != nil || !membership.Managed || !podstatus.IsTrue(pod, hold.ConditionHeld) {
		return time.Time{}, err
	}
	drain := *hold.DrainOf(pod, r.cache.Options(pod, membership))
	given := podstatus.Condition(pod, hold.ConditionWarned)
	due, next := dueWarning(drain, given, now)
	if due == nil {
		return next, nil
	}

	result, err := r.send(ctx, pod, drain, now)
	var standing []events.Event
	if given == nil {
		standing = append(standing, hold.EventDrainRequested(drain))
	}
	if problem := undelivered(result, err); problem != "" {
		standing = append(standing, hold.EventWarningNotDelivered(drain, problem))
	}
	r.recorder.RecordOngoing(ctx, pod, standing...)
	if err != nil && !unsupported(err) {
		return now.Add(warnRetry), nil // The Event reports it, and the deadline does not wait for a tracker.
	}

	// The warning cannot be taken back, so a conflict with another writer must not keep it from being recorded.
	patch := podstatus.NewPatch(pod).Unlocked()
	patch.SetCondition(*due)
	if err := patch.Apply(ctx, r.client); err != nil {
		return time.Time{}, err
	}
	if result.Written > 0 {
		r.recorder.Record(ctx, pod, hold.EventDrainWarned(drain, result.Written))
	}
	return next, nil
}

func (r *reconciler) send(ctx context.Context, pod *corev1.Pod, drain hold.Drain, now time.Time) (trackerapi.WarnResult, error) {
	at, err := r.cache.Locate(ctx, pod)
	if err != nil || (!at.Sidecar.IsValid() && !at.Node.IsValid()) {
		return trackerapi.WarnResult{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, warnTimeout)
	defer cancel()
	left := min(drain.Deadline.Sub(now), drain.Deadline.Sub(drain.Since))
	return r.trackers.Warn(ctx, at.Sidecar, at.Node, trackerapi.Warning{
		Node:         pod.Spec.NodeName,
		RequestedBy:  drain.RequestedBy,
		SecondsLeft:  max(1, int(left.Round(time.Second).Seconds())),
		PodUID:       string(pod.UID),
		ContainerIDs: slices.Sorted(maps.Keys(podstatus.ContainerNames(pod))),
	})
}

// undelivered says who could not be told and why, or returns "".
func undelivered(result trackerapi.WarnResult, err error) string {
	switch {
	case unsupported(err):
		return "the pod's tracker cannot write to terminals; use holdfast-tracker"
	case err != nil:
		return err.Error()
	case len(result.Failures) == 0:
		return ""
	}
	failures := make([]string, len(result.Failures))
	for i, failure := range result.Failures {
		failures[i] = failure.Terminal + ": " + failure.Error
	}
	return fmt.Sprintf("the tracker could not write to every terminal (a sidecar must run as the same user and group as the shell): %s", strings.Join(failures, "; "))
}

// unsupported recognises login-protector's tracker, which has no such endpoint.
func unsupported(err error) bool {
	status, ok := errors.AsType[*trackerclient.StatusError](err)
	return ok && (status.Code == http.StatusNotFound || status.Code == http.StatusMethodNotAllowed)
}
