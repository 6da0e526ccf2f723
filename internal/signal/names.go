// Package signal defines what a Signal does to objects: its effect, the record that lets the effect be undone,
// and the decision which objects get it. Package source says what is selected.
package signal

import (
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

const (
	// AnnotationRecord is on an affected object. It says which Signals have set what, and what was there before.
	AnnotationRecord = hold.Prefix + "signal-effects"
	// AnnotationPoll is on a Signal. Each new value starts a poll.
	AnnotationPoll = hold.Prefix + "poll-requested"
	// Finalizer keeps a Signal until its effects are undone.
	Finalizer = hold.Prefix + "effects"
)

// Reasons of a Signal's Ready condition, besides those of packages requeue and kinds.
const (
	ReasonInForce           = "InForce"
	ReasonUnknown           = "Unknown"
	ReasonObservationBroken = "ObservationBroken"
	ReasonWriteFailed       = "WriteFailed"
	ReasonUndoFailed        = "UndoFailed"
)

// Reasons of the Known condition.
const (
	ReasonAnswered       = "Answered"
	ReasonUnreachable    = "Unreachable"
	ReasonLinkLocal      = "LinkLocal"
	ReasonSecretUnusable = "SecretUnusable"
	ReasonThrottled      = "Throttled"
	ReasonBadStatus      = "BadStatus"
	ReasonBadReply       = "BadReply"
	ReasonSelectFailed   = "SelectFailed"
)

// Reasons of the BreakerOpen condition.
const (
	ReasonTooManySelected   = "TooManySelected"
	ReasonWithinMaxAffected = "WithinMaxAffected"
)

// Reasons of the Warning condition.
const (
	ReasonNoWarning    = "None"
	ReasonHoldsOff     = "HoldsOff"
	ReasonNotOptedIn   = "NotOptedIn"
	ReasonOverruled    = "Overruled"
	ReasonWakeUnusable = "WakeUnusable"
)

// Reasons of the Events on an affected object.
const (
	ReasonApplied = "SignalApplied"
	ReasonUndone  = "SignalUndone"
)

// PollRequest returns the patch of a Signal that has the leader poll it.
func PollRequest(now time.Time) client.Patch {
	value := strconv.Quote(now.UTC().Format(time.RFC3339Nano))
	return client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"`+AnnotationPoll+`": `+value+`}}}`))
}
