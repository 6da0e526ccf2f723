package liveness

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// overdue is how late the end of a hold must be to count as evidence. It outlasts a change of leader.
const overdue = 30 * time.Second

// firstUndone describes a hold that a running operator would have ended, or returns "".
func firstUndone(pods []*corev1.Pod, now time.Time) string {
	late := func(t time.Time) bool { return !t.IsZero() && now.Sub(t) > overdue }
	for _, pod := range pods {
		if !hold.Enrolled(pod) || !podstatus.IsTrue(pod, hold.ConditionHeld) || pod.DeletionTimestamp != nil || podstatus.Finished(pod) {
			continue
		}
		if at := releasedAt(pod); late(at) {
			return fmt.Sprintf("pod %s/%s is still held, though it was released by %s", pod.Namespace, pod.Name, hold.Timestamp(at))
		}
		if manual := podstatus.Condition(pod, hold.ConditionManual); podstatus.IsTrue(pod, hold.ConditionManual) && late(manual.LastProbeTime.Time) {
			return fmt.Sprintf("pod %s/%s is still held by hand, though that ended at %s", pod.Namespace, pod.Name, hold.Timestamp(manual.LastProbeTime.Time))
		}
		if report := hold.ReadReport(pod); report != nil && report.Drain != nil && late(report.Drain.Deadline) {
			return fmt.Sprintf("pod %s/%s is still held, though its deadline was %s", pod.Namespace, pod.Name, hold.Timestamp(report.Drain.Deadline))
		}
	}
	return ""
}

// releasedAt is the last write by whoever set pod's release annotation, which is no earlier than the
// release. It is zero if there is no release, or no record of it.
func releasedAt(pod *corev1.Pod) (at time.Time) {
	if options := hold.OptionsFor(pod, hold.Membership{}, podview.UnknownSettings()); options.Released == "" && !options.ReleaseOnce {
		return at
	}
	for _, entry := range pod.ManagedFields {
		if entry.Time != nil && entry.FieldsV1 != nil && entry.Time.After(at) && strings.Contains(entry.FieldsV1.GetRawString(), `"f:`+hold.AnnotationRelease+`"`) {
			at = entry.Time.Time
		}
	}
	return at
}
