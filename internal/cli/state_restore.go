package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/mirror/restore"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

// restoreReport is what `holdfast state restore -o json` and diff print. Scripts depend on its fields.
type restoreReport struct {
	Kind          string           `json:"kind"`
	Mirror        string           `json:"mirror"`
	SourceCluster string           `json:"sourceCluster"`
	TakenAt       time.Time        `json:"takenAt"`
	DryRun        bool             `json:"dryRun"`
	Results       []restore.Result `json:"results"`
}

func (r restoreReport) count(outcomes ...restore.Outcome) (n int) {
	for _, result := range r.Results {
		if slices.Contains(outcomes, result.Outcome) {
			n++
		}
	}
	return n
}

func newStateRestore() *cobra.Command {
	var r restore.Restorer
	cmd := &cobra.Command{
		Use:   "restore MIRROR",
		Short: "Put stored fields and referenced objects back onto re-created objects",
		Example: `  holdfast state restore networks --dry-run
  holdfast state restore networks --destination-kubeconfig vault.yaml --destination-namespace backups`,
		Args: cobra.ExactArgs(1),
	}
	f := bindState(cmd)
	cmd.Flags().BoolVar(&r.DryRun, "dry-run", false, "verify the snapshots and say what would be done, but write nothing")
	cmd.Flags().BoolVar(&r.Force, "force", false, "overwrite state that differs, and re-create immutable objects that do")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		verb, progress := "Restoring", cmd.OutOrStdout()
		if r.DryRun {
			verb = "Dry run: restoring"
		}
		if f.format.Structured() {
			progress = cmd.ErrOrStderr()
		}
		report, err := f.restoreAll(cmd.Context(), &r, args[0], verb, progress, func(n, of int, result restore.Result) {
			output.Linef(progress, "[%d/%d] %s", n, of, headline(result, string(result.Outcome)))
			for _, change := range result.Changes {
				output.Linef(progress, "  %s %s", strings.ToLower(string(change.Action)), change.Subject)
			}
		})
		if err != nil {
			return err
		}
		var counts []string
		for _, outcome := range []restore.Outcome{restore.Restored, restore.Restorable, restore.Equal, restore.Refused, restore.Missing, restore.Failed} {
			if n := report.count(outcome); n > 0 {
				counts = append(counts, fmt.Sprintf("%d %s", n, strings.ToLower(string(outcome))))
			}
		}
		output.Linef(progress, "%s", strings.Join(counts, ", "))
		if n := report.count(restore.Refused, restore.Missing, restore.Failed); n > 0 {
			return fmt.Errorf("%d of %s cannot be restored", n, output.Count(len(report.Results), "object"))
		}
		return nil
	}
	return cmd
}

func headline(result restore.Result, state string) string {
	line := qualified(snapshot.KindOf(result.Source), result.Source.Name)
	if result.Source.Namespace != "" {
		line += " in " + result.Source.Namespace
	}
	if line += ": " + strings.ToLower(state); result.Message != "" {
		line += ": " + result.Message
	}
	if result.Outcome == restore.Missing && !result.DeletedAt.IsZero() {
		line += " (it was deleted from its own cluster by " + hold.Timestamp(result.DeletedAt) + ")"
	}
	return line
}

// restoreAll says on progress whose state it takes, calls each after every object, and prints a structured report.
func (f *stateFlags) restoreAll(ctx context.Context, r *restore.Restorer, mirror, verb string, progress io.Writer, each func(n, of int, result restore.Result)) (report restoreReport, err error) {
	entries, err := f.choose(ctx, r, mirror)
	if err != nil {
		return report, err
	}
	report = restoreReport{Kind: "Restore", Mirror: mirror, SourceCluster: entries[0].Source.Cluster, TakenAt: entries[0].TakenAt, DryRun: r.DryRun}
	output.Linef(progress, "%s %s from cluster %s, the latest taken at %s (%s)", verb, output.Count(len(entries), "snapshot"),
		report.SourceCluster, hold.Timestamp(report.TakenAt), output.Relative(report.TakenAt, time.Now()))
	for i, e := range entries {
		if ctx.Err() != nil {
			err = fmt.Errorf("interrupted after %d of %d: it is safe to run this again", i, len(entries))
			break
		}
		report.Results = append(report.Results, r.Restore(ctx, e))
		each(i+1, len(entries), report.Results[i])
	}
	if f.format.Structured() {
		err = errors.Join(err, f.format.Print(f.cmd.OutOrStdout(), report))
	}
	return report, err
}

// choose connects r, and returns at least one snapshot. All are of one cluster, and the newest is first.
func (f *stateFlags) choose(ctx context.Context, r *restore.Restorer, mirror string) ([]restore.Entry, error) {
	if mirror == "" {
		return nil, errors.New("the mirror's name is empty")
	}
	c, err := f.Connect(f.cmd)
	if err != nil {
		return nil, err
	}
	r.Cluster = client.WithFieldOwner(c, "holdfast-restore")
	if r.From, err = f.destination(ctx, c, mirror); err != nil {
		return nil, err
	}
	entries, err := r.From.List(ctx, mirror)
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e restore.Entry) bool {
		return e.Snapshot != f.snapshot && (f.snapshot != "" || e.Role != snapshot.RoleCurrent)
	})
	if len(entries) == 0 {
		return nil, fmt.Errorf("mirror %s has no %s in namespace %s of the destination", mirror, strings.TrimSpace("snapshot "+f.snapshot), r.From.Namespace)
	}
	// The filters come after this, so that they cannot leave another live cluster as the only choice.
	cluster, err := r.ChooseCluster(ctx, entries, f.cluster)
	if err != nil {
		return nil, err
	}
	if entries = f.filter(entries, cluster); len(entries) == 0 {
		return nil, fmt.Errorf("no snapshot from cluster %s matches -n, --kind and --name", cluster)
	}
	return entries, nil
}
