package kinds

import (
	"errors"
	"fmt"
	"time"
)

// Reasons of a Problem.
const (
	ReasonUnknownKind = "UnknownKind"
	ReasonForbidden   = "Forbidden"
	reasonInvalidSpec = "InvalidSpec"
	reasonDisabled    = "Disabled"
)

// ProblemRetry is how often to look for what a Problem says is missing.
const ProblemRetry = 5 * time.Second

// Problem is a failure that only a person can mend. Its reason and message are fit for a condition.
type Problem struct{ Reason, Message string }

func (p *Problem) Error() string { return p.Message }

// RetryAfter is zero for a problem whose end is an edit, which the reconciler is told of.
func (p *Problem) RetryAfter() time.Duration {
	if p.Reason == reasonInvalidSpec || p.Reason == reasonDisabled {
		return 0
	}
	return ProblemRetry
}

// Invalid returns a Problem with a resource's spec.
func Invalid(format string, args ...any) error {
	return &Problem{Reason: reasonInvalidSpec, Message: fmt.Sprintf(format, args...)}
}

// Disabled returns the Problem of a feature that the settings switch off.
func Disabled(feature string) error {
	return &Problem{Reason: reasonDisabled, Message: "features." + feature + " is off"}
}

// AsProblem returns the Problem in err, or nil.
func AsProblem(err error) *Problem {
	problem, _ := errors.AsType[*Problem](err)
	return problem
}
