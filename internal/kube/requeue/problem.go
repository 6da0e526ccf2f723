package requeue

import (
	"errors"
	"fmt"
	"time"
)

// Reasons that a resource of any kind can have in its Ready condition.
const (
	ReasonInvalidSpec = "InvalidSpec"
	ReasonDisabled    = "Disabled"
)

// Problem is a failure that an immediate retry cannot mend. The reconciler reports it in a condition,
// with this reason and message, so Result does not log it.
type Problem struct {
	Reason, Message string
	// RetryAfter is how long to wait for a cause that can end with no event, such as a missing permission.
	// Zero means that the object is stalled until an edit, which the controller sees anyway.
	RetryAfter time.Duration
}

func (p *Problem) Error() string { return p.Message }

// Invalid returns the Problem of a resource that is stalled by its own spec.
func Invalid(format string, args ...any) error {
	return &Problem{Reason: ReasonInvalidSpec, Message: fmt.Sprintf(format, args...)}
}

// Disabled returns the Problem of a resource that is stalled because the settings switch its feature off.
func Disabled(feature string) error {
	return &Problem{Reason: ReasonDisabled, Message: "features." + feature + " is off"}
}

// ProblemRetry is how often to look for something that a person has to supply, such as a CRD or a Secret.
const ProblemRetry = 5 * time.Second

// Waiting returns a Problem that is tried again every ProblemRetry.
func Waiting(reason, message string) *Problem {
	return &Problem{Reason: reason, Message: message, RetryAfter: ProblemRetry}
}

// AsProblem returns the Problem in err, or nil.
func AsProblem(err error) *Problem {
	problem, _ := errors.AsType[*Problem](err)
	return problem
}
