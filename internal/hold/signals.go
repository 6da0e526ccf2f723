package hold

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
	"github.com/holdfast-operator/holdfast/watchers"
)

// SessionSignal is the kind of the ReportedSession for a hold by Signals. Its reason has their names.
const SessionSignal watchers.SessionKind = "Signal"

// The message of a condition that Signals have set lists their names, and is the record of who set it.
const (
	signalsPrefix    = "Selected by Signal "
	signalsSeparator = ", "
)

// SignalsMessage returns the message of a condition that the named Signals have set.
func SignalsMessage(names []string) string {
	return signalsPrefix + strings.Join(names, signalsSeparator)
}

// SignalsBehind returns the Signals that have set a condition, or none if it is someone else's.
func SignalsBehind(reason, message string) []string {
	names, found := strings.CutPrefix(message, signalsPrefix)
	if reason != ReasonSignal || !found {
		return nil
	}
	return strings.Split(names, signalsSeparator)
}

// SignalHold is what ConditionSignal says. The zero value is no hold.
type SignalHold struct {
	Names []string
	Since time.Time
}

func podSignalHold(pod *corev1.Pod) SignalHold {
	if c := podstatus.Condition(pod, ConditionSignal); c != nil {
		return SignalHold{SignalsBehind(c.Reason, c.Message), c.LastTransitionTime.UTC()}
	}
	return SignalHold{}
}

// NodeSignalHold returns the hold that Signals have on the pods of node.
func NodeSignalHold(node *corev1.Node) SignalHold {
	for _, c := range node.Status.Conditions {
		if string(c.Type) == string(ConditionSignal) {
			return SignalHold{SignalsBehind(c.Reason, c.Message), c.LastTransitionTime.UTC()}
		}
	}
	return SignalHold{}
}

// with joins two holds, which then date from the earlier.
func (h SignalHold) with(other SignalHold) SignalHold {
	if h.Since.IsZero() || (!other.Since.IsZero() && other.Since.Before(h.Since)) {
		h.Since = other.Since
	}
	h.Names = slices.Concat(h.Names, other.Names)
	return h
}

// holdBySignals adds a hold by Signals to what use says.
func holdBySignals(h SignalHold, use Verdict) Verdict {
	if len(h.Names) == 0 {
		return use
	}
	names := plaintext.Line(strings.Join(h.Names, signalsSeparator), MaxHoldReason)
	return use.heldAlsoBy(ReasonSignal, ReportedSession{Kind: SessionSignal, Reason: names, Since: h.Since})
}
