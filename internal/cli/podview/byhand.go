package podview

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// ByHand is a hold by hand.
type ByHand struct {
	// Until is the end that the operator granted, or else the one that was asked for, which may have passed.
	Until time.Time
	// From has the annotation. It is zero if the user may not read that object.
	From Source
}

func (v Viewer) byHand(pod *corev1.Pod, m hold.Membership, options hold.Options) *ByHand {
	asked, until := options.Manual.Until, options.Manual.Until
	if c, answered := podstatus.Condition(pod, hold.ConditionManual), hold.ManualAsked(pod); c != nil && !answered.Before(asked) {
		if c.Status != corev1.ConditionTrue {
			return nil
		}
		asked, until = answered, c.LastProbeTime.UTC()
	}
	if until.IsZero() {
		return nil
	}
	asks := func(annotations map[string]string) bool {
		manual, _ := hold.ReadManualHold(annotations) // The options have the error.
		return manual.Until.Equal(asked)
	}
	var kind string
	switch {
	case asks(pod.Annotations):
		kind = KindPod
	case m.Node != nil && asks(m.Node.Annotations):
		kind = KindNode
	case m.Namespace != nil && asks(m.Namespace.Annotations):
		kind = hold.KindNamespace
	case options.Manual.Until.Equal(asked):
		kind = hold.WorkloadOf(pod).Kind
	}
	return &ByHand{until, SourceOf(pod, kind)}
}

// Origin says where the hold was asked for.
func (b ByHand) Origin() string {
	if b.From.Kind == "" {
		return "a workload, Namespace or Node that you may not read"
	}
	return b.From.String()
}
