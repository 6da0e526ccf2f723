package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

func newStatus() *cobra.Command {
	listed := kinds.where(func(k *kind) bool { return k.list != nil })
	s := status{unreadable: map[*kind]error{}}
	var watch bool
	var idleFor string
	cmd := &cobra.Command{
		Use:   "status [KIND [NAME...] | KIND/NAME...]",
		Short: "Show which pods are held, how Machines are doing, and which objects are marked for deletion",
		Example: `  holdfast status -A
  holdfast status pod/dev-0 -o yaml
  holdfast status deploy/web
  holdfast status -A --idle-for 3d
  holdfast status -l team=ml --watch`,
	}
	flags := apiclient.Bind(cmd)
	flags.BindAllNamespaces(cmd)
	s.format.Bind(cmd, output.Wide, output.Name)
	cmd.Flags().StringVarP(&s.selector, "selector", "l", "", "label selector, such as team=ml")
	cmd.Flags().BoolVar(&s.noHeaders, "no-headers", false, "leave out the tables' headers")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "after listing, print each change")
	cmd.Flags().StringVar(&idleFor, "idle-for", "", "list only the pods that are known to have had no work for this long, such as 3d")
	cmd.ValidArgsFunction = flags.Completion(listed.complete)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if s.refs, err = listed.parse(args); err != nil {
			return err
		}
		if cmd.Flags().Changed("idle-for") {
			if s.idleFor, err = parseLength("--idle-for", idleFor); err != nil {
				return err
			}
		}
		if len(args) == 0 {
			for _, k := range listed {
				if k == podKind || (!k.workload && s.idleFor == 0) {
					s.refs = append(s.refs, ref{kind: k})
				}
			}
		}
		if s.client, err = flags.Connect(cmd); err != nil {
			return err
		}
		if err := s.validate(); err != nil {
			return err
		}
		s.monitor.Client, s.stderr = s.client, cmd.ErrOrStderr()
		s.out, s.allNamespaces = cmd.OutOrStdout(), s.client.AllNamespaces
		if watch {
			s.qualify = slices.ContainsFunc(s.refs, func(r ref) bool { return r.kind.rowKind() != s.refs[0].kind.rowKind() })
			return s.watch(cmd.Context())
		}
		return s.once(cmd)
	}
	return cmd
}

type status struct {
	rowPrinter
	client   *apiclient.Client
	refs     []ref
	selector string
	// idleFor is zero without --idle-for.
	idleFor time.Duration
	// unreadable are the kinds that a plain status has given up on.
	unreadable map[*kind]error

	monitor liveness.Monitor
	stderr  io.Writer
	// operator is the verdict that the user was last told.
	operator liveness.Verdict
}

// entry is a row and its kind.
type entry struct {
	kind *kind
	row
}

type entryKey struct {
	kind            *kind
	namespace, name string
}

func (e entry) key() entryKey { return entryKey{e.kind, e.namespace, e.name} }

func (s *status) validate() error {
	if _, err := labels.Parse(s.selector); err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	for _, r := range s.refs {
		if s.idleFor > 0 && r.kind.rowKind() != podKind {
			return fmt.Errorf("--idle-for lists pods, so it does not take the kind %s", r.kind)
		}
		if r.name != "" && s.selector != "" {
			return errors.New("give names or --selector, not both")
		}
		if r.name != "" && s.client.AllNamespaces && !r.kind.clusterScoped {
			return errors.New("a name needs one namespace: use -n instead of -A")
		}
	}
	return nil
}

// gather returns the rows, and an error in missing for each named object that does not exist.
func (s *status) gather(ctx context.Context) (entries []entry, missing []error, err error) {
	seen := map[entryKey]bool{}
	for _, r := range s.refs {
		if s.unreadable[r.kind] != nil {
			continue
		}
		q := apiclient.Query{Labels: s.selector}
		if !r.kind.clusterScoped {
			q.Namespace = s.client.Scope()
		}
		rows, err := r.kind.list(ctx, s.client, q, r.name)
		switch {
		// Only a plain status has several kinds without names, and its user asked for none of them.
		case r.name == "" && len(s.refs) > 1 && (apierrors.IsForbidden(err) || meta.IsNoMatchError(err)):
			s.unreadable[r.kind] = err
		case errors.As(err, new(notFoundError)):
			missing = append(missing, err)
		case err != nil:
			return nil, nil, err
		}
		if r.name != "" && len(rows) == 0 && !r.kind.workload {
			missing = append(missing, fmt.Errorf("%s %q not found", r.kind, r.name))
		}
		slices.SortFunc(rows, func(a, b row) int { return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name)) })
		for _, row := range rows {
			// A pod may be named both by itself and through its workload.
			if e := (entry{r.kind.rowKind(), row}); !seen[e.key()] {
				seen[e.key()], entries = true, append(entries, e)
			}
		}
	}
	if err := s.unreadable[podKind]; err != nil && len(entries) == 0 {
		return nil, nil, err
	} else if err != nil {
		s.client.Notef("pods are left out, since you may not list them")
	}
	if s.idleFor > 0 {
		entries, err = s.keepIdle(ctx, entries)
		return entries, missing, err
	}
	return entries, missing, s.checkOperator(ctx, entries)
}

// checkOperator tells the user when the operator has gone down or come back, and marks stale pods.
func (s *status) checkOperator(ctx context.Context, entries []entry) error {
	if len(entries) == 0 {
		return nil
	}
	var pods, held []*corev1.Pod
	for _, e := range entries {
		if p, isPod := e.item.(podview.Pod); isPod && e.pod != nil {
			if pods = append(pods, e.pod); p.Held {
				held = append(held, e.pod)
			}
		}
	}
	before := s.operator
	s.operator = s.monitor.Check(ctx, pods...)
	for i := range entries {
		if p, isPod := entries[i].item.(podview.Pod); isPod && s.operator.State == liveness.Down {
			p.Stale = true
			entries[i].item = p
		}
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case s.operator.State == before.State:
	case s.operator.Suspect():
		return s.reportOutage(ctx, held)
	case before.Suspect():
		output.Linef(s.stderr, "Note: the operator no longer seems to be down")
	}
	return nil
}

func (s *status) reportOutage(ctx context.Context, held []*corev1.Pod) error {
	output.Linef(s.stderr, "Note: %s", staleNote(s.operator))
	if len(held) == 0 {
		return nil
	}
	note, err := freeingNote(ctx, s.client, held[0], s.operator)
	if err != nil {
		return err
	}
	output.Linef(s.stderr, "Note: %s", note)
	if len(held) > 1 {
		output.Linef(s.stderr, "Note: why POD gives the command for each other held pod")
	}
	return nil
}

func (s *status) once(cmd *cobra.Command) error {
	entries, missing, err := s.gather(cmd.Context())
	switch {
	case err != nil:
		return err
	case len(entries) == 0 && len(missing) > 0:
	case s.format.Structured() && len(s.refs) == 1 && s.refs[0].name != "" && !s.refs[0].kind.workload && s.idleFor == 0:
		err = s.format.Print(s.out, entries[0].item)
	case s.format.Structured():
		list := itemList{Kind: "List", Items: []any{}, Stale: s.operator.State == liveness.Down}
		for _, e := range entries {
			list.Items = append(list.Items, e.item)
		}
		err = s.format.Print(s.out, list)
	case len(entries) == 0 && s.idleFor > 0:
		output.Linef(cmd.ErrOrStderr(), "No pod is known to have been idle for %s.", duration.Format(s.idleFor))
	case len(entries) == 0 && s.allNamespaces:
		output.Linef(cmd.ErrOrStderr(), "No resources found")
	case len(entries) == 0:
		output.Linef(cmd.ErrOrStderr(), "No resources found in %s namespace.", s.client.Namespace)
	default:
		s.qualify = slices.ContainsFunc(entries, func(e entry) bool { return e.kind != entries[0].kind })
		err = s.print(entries, time.Now())
	}
	return errors.Join(append(missing, err)...)
}

func (s *status) watch(ctx context.Context) error {
	var shown []entry
	first := true
	err := s.client.Follow(ctx, func(ctx context.Context) (bool, time.Duration, error) {
		entries, missing, err := s.gather(ctx)
		if err == nil && first {
			err = errors.Join(missing...)
		}
		if err != nil {
			return true, 0, err
		}
		changed := changes(shown, entries)
		shown, first = entries, false
		return false, liveness.Interval, s.print(changed, time.Now())
	})
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
