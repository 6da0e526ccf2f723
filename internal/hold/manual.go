package hold

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
	"github.com/holdfast-operator/holdfast/watchers"
)

// SessionManual is the kind of the ReportedSession for a hold by hand.
const SessionManual watchers.SessionKind = "Manual"

// MaxHoldReason is the most bytes that are shown of AnnotationHoldReason.
const MaxHoldReason = 200

// askedPrefix starts the message of ConditionManual.
const askedPrefix = "asked for until "

// ManualHold is what AnnotationHoldUntil and AnnotationHoldReason ask for. The zero value is none.
type ManualHold struct {
	Until  time.Time
	Reason string
	// Limit is how far ahead the hold may end.
	Limit time.Duration
}

// ManualLimit returns the longest hold by hand, and the name of the setting that it comes from.
func ManualLimit(s settings.Holds) (time.Duration, string) {
	if s.MaxHold > 0 {
		return s.MaxHold, "holds.maxHold"
	}
	return s.MaxDrainDeadline, "holds.maxDrainDeadline"
}

// ReadManualHold reads the annotations of one object.
func ReadManualHold(annotations map[string]string) (ManualHold, error) {
	value, found := annotations[AnnotationHoldUntil]
	if !found {
		return ManualHold{}, nil
	}
	until, err := time.Parse(time.RFC3339, strings.ToUpper(strings.TrimSpace(value)))
	if err != nil || until.UTC().Year() > 9999 {
		return ManualHold{}, fmt.Errorf("annotation %s is %.64q: use a time with its zone, such as 2030-01-31T18:00:00Z", AnnotationHoldUntil, value)
	}
	return ManualHold{Until: until.UTC().Truncate(time.Second), Reason: plaintext.Line(annotations[AnnotationHoldReason], MaxHoldReason)}, nil
}

// readManualHold takes the latest time, so that one that has passed on a pod does not hide its Node's.
func (r *optionReader) readManualHold(node *metav1.ObjectMeta) {
	for _, annotations := range append(r.scopes[:], cmp.Or(node, &metav1.ObjectMeta{}).Annotations) {
		if asked, err := ReadManualHold(annotations); err != nil {
			r.Problems = append(r.Problems, err.Error())
		} else if asked.Until.After(r.Manual.Until) {
			r.Manual = asked
		}
	}
	r.Manual.Limit, _ = ManualLimit(r.Holds)
}

// manualCondition returns ConditionManual if the pod should have it. The limit counts from when we first saw
// the time that was asked for, so the condition stays while that does, even after it has passed.
func manualCondition(f Facts) *corev1.PodCondition {
	asked := f.Options.Manual
	if asked.Until.IsZero() {
		return nil
	}
	now := f.Now.Truncate(time.Second)
	c := corev1.PodCondition{
		Type: ConditionManual, Status: corev1.ConditionTrue, Reason: ReasonManual, Message: askedPrefix + Timestamp(asked.Until),
		LastTransitionTime: metav1.NewTime(now), LastProbeTime: metav1.NewTime(asked.Until),
	}
	recorded := podstatus.Condition(f.Pod, ConditionManual)
	if recorded != nil && recorded.Message == c.Message {
		c.LastProbeTime = recorded.LastProbeTime
	} else if !f.Now.Before(asked.Until) {
		return nil
	}
	if limit := now.Add(asked.Limit); c.LastProbeTime.After(limit) {
		c.LastProbeTime = metav1.NewTime(limit)
	}
	if c.LastProbeTime.Time.Before(asked.Until) {
		c.Reason = ReasonManualShortened
	}
	if !f.Now.Before(c.LastProbeTime.Time) {
		c.Status = corev1.ConditionFalse
	} else if recorded != nil && recorded.Status == corev1.ConditionTrue {
		c.LastTransitionTime = recorded.LastTransitionTime
	}
	return &c
}

// ManualAsked returns the AnnotationHoldUntil that pod's ConditionManual answers, or zero.
func ManualAsked(pod *corev1.Pod) (asked time.Time) {
	if c := podstatus.Condition(pod, ConditionManual); c != nil {
		asked, _ = time.Parse(time.RFC3339, strings.TrimPrefix(c.Message, askedPrefix))
	}
	return asked
}

// holdByHand adds a hold by hand to what use says.
func holdByHand(f Facts, manual *corev1.PodCondition, use Verdict) Verdict {
	if manual == nil || manual.Status != corev1.ConditionTrue {
		return use
	}
	return use.heldAlsoBy(ReasonManual, ReportedSession{
		Kind: SessionManual, Reason: f.Options.Manual.Reason, Since: manual.LastTransitionTime.UTC(), Until: manual.LastProbeTime.UTC(),
	})
}

// Shortened says that a hold by hand ends before the time that was asked for, or returns "".
func (v Verdict) Shortened(options Options) string {
	if v.Manual == nil || v.Manual.Reason != ReasonManualShortened {
		return ""
	}
	return fmt.Sprintf("annotation %s is %q: the cluster's maximum of %s applies, so the hold ends at %s",
		AnnotationHoldUntil, Timestamp(options.Manual.Until), duration.Format(options.Manual.Limit), Timestamp(v.Manual.LastProbeTime.Time))
}
