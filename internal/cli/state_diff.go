package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/mirror/restore"
)

func newStateDiff() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff MIRROR",
		Short: "Show how this cluster's objects differ from their snapshots",
		Long:  "Show how this cluster's objects (-) differ from their snapshots (+). The exit status is 1 if any does, and 2 after an error.",
	}
	f := bindState(cmd)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return troubleError{err} })
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := cobra.ExactArgs(1)(cmd, args); err != nil {
			return troubleError{err}
		}
		report, err := f.restoreAll(cmd.Context(), &restore.Restorer{DryRun: true, Force: true}, args[0], "Comparing", cmd.ErrOrStderr(), func(_, _ int, result restore.Result) {
			if !f.format.Structured() && result.Outcome != restore.Equal {
				printDiff(cmd.OutOrStdout(), result)
			}
		})
		switch failed := report.count(restore.Failed); {
		case err != nil:
			return troubleError{err}
		case failed > 0:
			return troubleError{fmt.Errorf("%s could not be compared", output.Count(failed, "object"))}
		case report.count(restore.Equal) < len(report.Results):
			cmd.SilenceErrors = true
			return errors.New("there are differences")
		}
		return nil
	}
	return cmd
}

func printDiff(w io.Writer, result restore.Result) {
	state := string(result.Outcome)
	if result.Outcome == restore.Restorable {
		state = "differs"
	}
	output.Linef(w, "%s", headline(result, state))
	for _, change := range result.Changes {
		output.Linef(w, "  %s %s", strings.ToLower(string(change.Action)), change.Subject)
		for _, d := range change.Differences {
			if d.Live != "" {
				output.Linef(w, "    - %s: %s", d.Path, d.Live)
			}
			if d.Stored != "" {
				output.Linef(w, "    + %s: %s", d.Path, d.Stored)
			}
		}
		if change.More > 0 {
			output.Linef(w, "    and %d more", change.More)
		}
	}
}
