// Package doctor finds mistakes in how holdfast is installed and how workloads opt in.
package doctor

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
)

type severity string

const (
	// failure means that something the user asked to protect is not protected.
	failure severity = "error"
	warning severity = "warning"
	// skipped means that the user may not read what a check needs.
	skipped severity = "skipped"
)

// finding is one item of `holdfast doctor -o json`. Scripts depend on its fields.
type finding struct {
	Severity severity `json:"severity"`
	Check    string   `json:"check"`
	object
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

type object struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// ref is how kubectl names the object.
func (o object) ref() string { return strings.TrimSuffix(strings.ToLower(o.Kind)+"/"+o.Name, "/") }

type report struct {
	Kind  string    `json:"kind"`
	Items []finding `json:"items"`
}

// New returns the doctor command.
func New() *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find set-up mistakes, and say how to fix each",
		Long: "Check the installation, and the workloads in every namespace or in the one given with -n. " +
			"The exit status is 1 if a finding is an error.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := apiclient.Bind(cmd)
	flags.BindAllNamespaces(cmd)
	format.Bind(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := flags.Connect(cmd)
		if err != nil {
			return err
		}
		c.AllNamespaces = c.AllNamespaces || !cmd.Flags().Changed("namespace")
		f, err := gather(cmd.Context(), c)
		if err != nil {
			return err
		}
		r := report{Kind: "List", Items: examine(f)}
		if !format.Structured() {
			r.print(cmd.OutOrStdout())
		} else if err := format.Print(cmd.OutOrStdout(), r); err != nil {
			return err
		}
		if n := r.count(failure); n > 0 {
			return fmt.Errorf("the set-up has %s", output.Count(n, "error"))
		}
		return nil
	}
	return cmd
}

// exam collects the findings about one set of facts.
type exam struct {
	*facts
	found []finding
	// podKeys is filled by the first call of onSomePod.
	podKeys map[namespacedKey]bool
}

func (e *exam) add(s severity, check string, o object, message, fix string) {
	e.found = append(e.found, finding{s, check, o, message, fix})
}

// kubectl returns a command line that applies verb to o.
func (e *exam) kubectl(verb string, o object, args ...string) string {
	if o.Namespace != "" {
		args = append([]string{"-n", o.Namespace}, args...)
	}
	return e.run.Kubectl(append([]string{verb, o.ref()}, args...)...)
}

// examine runs every check, and puts the most severe findings first. It makes no API call.
func examine(f *facts) []finding {
	e := exam{facts: f, found: append([]finding{}, f.unread...)}
	running := e.checkOperator()
	s := e.checkSettings()
	e.checkWebhook(s, running)
	e.checkRights(s)
	e.checkNodeTracker()
	e.checkWorkloads()
	e.checkNamespaces()
	e.checkNodes()
	e.checkPods(s)
	e.checkPolicies()
	e.checkProviders(s)
	e.checkMachines()
	e.checkMirrors()
	e.checkSignals()
	order := []severity{failure, warning, skipped}
	slices.SortStableFunc(e.found, func(a, b finding) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	return e.found
}

func (r report) count(s severity) (n int) {
	for _, f := range r.Items {
		if f.Severity == s {
			n++
		}
	}
	return n
}

func (r report) print(w io.Writer) {
	if len(r.Items) == 0 {
		output.Linef(w, "No problems found.")
		return
	}
	for _, f := range r.Items {
		where := f.ref()
		if f.Namespace != "" {
			where += " in " + f.Namespace
		}
		output.Linef(w, "%s: %s: %s", f.Severity, where, f.Message)
		output.Linef(w, "  fix: %s", f.Fix)
	}
	output.Linef(w, "")
	output.Linef(w, "%s, %s, %d skipped", output.Count(r.count(failure), "error"), output.Count(r.count(warning), "warning"), r.count(skipped))
}
