package cli

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/hold"
)

// explanation is what `holdfast why -o json` prints. Scripts depend on its fields.
type explanation struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Blocked   bool   `json:"blocked"`
	// Incomplete is set when the user may not read something that could block.
	Incomplete bool `json:"incomplete,omitempty"`
	// Stale is set if the operator is down, so that the rest is what it last recorded.
	Stale    bool      `json:"stale,omitempty"`
	Summary  string    `json:"summary"`
	Blockers []blocker `json:"blockers,omitempty"`
	Notes    []string  `json:"notes,omitempty"`
	Next     []step    `json:"next,omitempty"`

	// operator is set by an explanation that has judged it already, with the evidence of its pods.
	operator *liveness.Verdict
}

// blocker is one thing in the way. Kind, Namespace and Name give the object that is held up.
type blocker struct {
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	Reason    string    `json:"reason"`
	Message   string    `json:"message"`
	Who       []string  `json:"who,omitempty"`
	Until     time.Time `json:"until,omitzero"`
	Details   []string  `json:"details,omitempty"`
	Next      []step    `json:"next,omitempty"`
}

// step is a command that the user could run, and what for.
type step struct {
	Purpose string `json:"purpose"`
	Command string `json:"command"`
}

// checkOperator is the step for an object that is NotObserved.
func checkOperator(run apiclient.Commands) step {
	return step{"check the operator, if this lasts", run.Holdfast("doctor")}
}

func newWhy() *cobra.Command {
	explained := kinds.where(func(k *kind) bool { return k.why != nil })
	var format output.Format
	cmd := &cobra.Command{
		Use:   "why KIND/NAME",
		Short: "Explain what blocks an eviction, a drain, a rollout or a deletion, and what to do about it",
		Example: `  holdfast why node/worker-3
  holdfast why pod/dev-0 -n team
  holdfast why deploy/web
  holdfast why machine/proxy-1
  holdfast why tunnel/edge-7`,
	}
	flags := apiclient.Bind(cmd)
	format.Bind(cmd)
	cmd.ValidArgsFunction = flags.Completion(explained.complete)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := flags.Connect(cmd)
		if err != nil {
			return err
		}
		foreign, args, err := foreignKind(c, args)
		if err != nil {
			return err
		}
		known := explained
		if foreign != nil {
			known = kindSet{foreign}
		}
		r, err := known.parseOne(args)
		if err != nil {
			return err
		}
		e, err := r.kind.why(cmd.Context(), c, r.name)
		if err != nil {
			return err
		}
		e.Kind, e.Name, e.Blocked = r.kind.gvk.Kind, r.name, len(e.Blockers) > 0
		if e.operator == nil {
			e.operator = new(liveness.Check(cmd.Context(), c))
		}
		e.noteOutage(c.Commands())
		if format.Structured() {
			return format.Print(cmd.OutOrStdout(), e)
		}
		e.print(cmd.OutOrStdout(), time.Now())
		return nil
	}
	return cmd
}

func (e *explanation) noteOutage(run apiclient.Commands) {
	if !e.operator.Suspect() {
		return
	}
	e.Stale = e.operator.State == liveness.Down
	e.Summary += " But " + staleNote(*e.operator) + "."
	doctor := run.Holdfast("doctor")
	if e.Namespace != "" {
		doctor = run.Holdfast("doctor", "-n", e.Namespace)
	}
	if !slices.ContainsFunc(e.Next, func(s step) bool { return s.Command == doctor }) {
		e.Next = append(e.Next, step{"check the operator", doctor})
	}
}

func (e *explanation) verdict() string {
	switch {
	case len(e.Blockers) == 1:
		return "1 thing blocks"
	case len(e.Blockers) > 1:
		return fmt.Sprintf("%d things block", len(e.Blockers))
	case e.Incomplete:
		return "Nothing that you may read blocks"
	}
	return "Nothing blocks"
}

func (e *explanation) print(w io.Writer, now time.Time) {
	output.Linef(w, "%s", e.Summary)
	for _, b := range e.Blockers {
		output.Linef(w, "")
		output.Linef(w, "%s", b.Message)
		for _, detail := range b.Details {
			output.Linef(w, "  %s", detail)
		}
		if !b.Until.IsZero() {
			output.Linef(w, "  Deadline: %s (%s)", hold.Timestamp(b.Until), output.Relative(b.Until, now))
		}
		printSteps(w, "  ", b.Next)
	}
	if len(e.Notes)+len(e.Next) > 0 {
		output.Linef(w, "")
	}
	for _, note := range e.Notes {
		output.Linef(w, "Note: %s", note)
	}
	printSteps(w, "", e.Next)
}

func printSteps(w io.Writer, indent string, steps []step) {
	for _, s := range steps {
		output.Linef(w, "%sTo %s:", indent, s.Purpose)
		output.Linef(w, "%s  %s", indent, s.Command)
	}
}
