package hold

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// ownersMark separates who deleted a pod's owner from a digest of the owners that the pod then had.
const ownersMark = ", owners "

// Deletion is a reason for which a pod is being deleted.
type Deletion struct {
	Cause Cause
	// By is a user for CauseDelete, and otherwise an object, such as "deployment/web".
	By string
}

// String says who or what it is, as in "the rollout of deployment/web".
func (d Deletion) String() string {
	switch d.Cause {
	case CauseRollout:
		return "the rollout of " + d.By
	case CauseScaleDown:
		return "the scale-down of " + d.By
	case CauseOwnerDeleted, CauseNamespaceDeleted:
		return "the deletion of " + d.By
	}
	return "a delete by " + d.By
}

// Deletes reports whether c is the cause of a Deletion.
func (c Cause) Deletes() bool { return c.rank() > 0 }

// Final reports whether the pod must go in the end, whatever happens next.
func (c Cause) Final() bool { return c == CauseOwnerDeleted || c == CauseNamespaceDeleted }

// rank orders the causes of deletion by how long they last.
func (c Cause) rank() int {
	switch c {
	case CauseDelete:
		return 1
	case CauseRollout, CauseScaleDown:
		return 2
	case CauseOwnerDeleted:
		return 3
	case CauseNamespaceDeleted:
		return 4
	}
	return 0
}

// ForTracker returns c as a warning gives it, which is empty unless c Deletes.
func (c Cause) ForTracker() trackerapi.Cause {
	return map[Cause]trackerapi.Cause{
		CauseDelete: trackerapi.CauseDelete, CauseRollout: trackerapi.CauseRollout, CauseScaleDown: trackerapi.CauseScaleDown,
		CauseOwnerDeleted: trackerapi.CauseParentDeleted, CauseNamespaceDeleted: trackerapi.CauseParentDeleted,
	}[c]
}

// Deletion returns what waits, if d's Cause Deletes.
func (d Drain) Deletion() Deletion { return Deletion{Cause: d.Cause, By: d.RequestedBy} }

// WaitingDeletion is DrainOf for refused deletes alone.
func WaitingDeletion(pod *corev1.Pod, options Options) *Drain {
	c := podstatus.Condition(pod, ConditionDelete)
	if c == nil {
		return nil
	}
	since := c.LastTransitionTime.UTC()
	by, _, _ := strings.Cut(c.Message, ownersMark)
	return &Drain{RequestedBy: by, Since: since, Deadline: removalDeadline(pod, options, since), Cause: Cause(c.Reason)}
}

// Outranks reports whether cause lasts longer than whatever delete waits for pod already.
func Outranks(pod *corev1.Pod, cause Cause) bool {
	c := podstatus.Condition(pod, ConditionDelete)
	return c == nil || cause.rank() > Cause(c.Reason).rank()
}

// DeletionDue reports whether a refused delete with that cause must be written down, which not every retry is worth.
// Each write makes the pod's controller try again at once.
func DeletionDue(pod *corev1.Pod, cause Cause, s settings.Holds, now time.Time) bool {
	if Outranks(pod, cause) {
		return true
	}
	c := podstatus.Condition(pod, ConditionDelete)
	// Only these deadlines are kept alive by attempts.
	return Cause(c.Reason) == CauseDelete && now.Sub(c.LastProbeTime.Time) >= attemptSpacing(s)
}

// RecordDeletion starts the deadline for d at start, or keeps the one that runs. Of two causes, the one that lasts
// longer stays. It returns the condition as it will be.
func RecordDeletion(patch *podstatus.Patch, pod *corev1.Pod, d Deletion, start, now time.Time) corev1.PodCondition {
	c := corev1.PodCondition{
		Type: ConditionDelete, Status: corev1.ConditionTrue, Reason: string(d.Cause), Message: plaintext.Line(d.By, 2*MaxUserName),
		LastTransitionTime: metav1.NewTime(apitime.RoundUp(start)), LastProbeTime: metav1.NewTime(now),
	}
	if d.Cause == CauseOwnerDeleted {
		c.Message += ownersMark + ownersDigest(pod)
	}
	if recorded := podstatus.Condition(pod, ConditionDelete); recorded != nil {
		c.LastTransitionTime = recorded.LastTransitionTime
		if !Outranks(pod, d.Cause) {
			c.Reason, c.Message = recorded.Reason, recorded.Message
		}
	}
	patch.SetCondition(c)
	return c
}

// SameOwners reports whether pod, which must have been read live, has the owners that it had when the garbage
// collector tried to delete it. Someone may since have rescued it by changing them.
func SameOwners(pod *corev1.Pod) bool {
	c := podstatus.Condition(pod, ConditionDelete)
	return c != nil && strings.HasSuffix(c.Message, ownersMark+ownersDigest(pod))
}

func ownersDigest(pod *corev1.Pod) string {
	uids := make([]string, len(pod.OwnerReferences))
	for i, owner := range pod.OwnerReferences {
		uids[i] = string(owner.UID)
	}
	slices.Sort(uids)
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(uids, " "))))
}

// DeleteAbandoned returns when a deadline with CauseDelete is cancelled unless another delete is tried, and why.
// Silence counts only from watchedSince, because earlier attempts may have found no webhook to record them.
func DeleteAbandoned(c *corev1.PodCondition, s settings.Holds, watchedSince time.Time) (time.Time, string) {
	silence := s.DrainAbandonedAfter
	switch {
	case strings.HasPrefix(c.Message, "job/"):
		silence = max(silence, 2*time.Minute) // The Job controller backs off to a minute.
	case strings.HasPrefix(c.Message, "system:"):
		// Other controllers back off to 1,000 s. If we cancelled sooner, each retry would start a new deadline.
		silence = max(silence, leavingSilence)
	}
	last := slices.MaxFunc([]time.Time{c.LastProbeTime.Time, watchedSince}, time.Time.Compare)
	return apitime.Deadline(last, attemptSpacing(s)+silence), "no delete was tried for " + duration.Format(silence)
}

// Disruption returns why Kubernetes has marked pod for removal, or "". The scheduler, the kubelet and the
// controllers for taints and lost nodes all do that first. Tenants cannot.
func Disruption(pod *corev1.Pod) string {
	if podstatus.IsTrue(pod, corev1.DisruptionTarget) {
		return podstatus.Condition(pod, corev1.DisruptionTarget).Reason
	}
	return ""
}
