package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/cli/uninstall"
)

func newUninstall() *cobra.Command {
	var options uninstall.Options
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Stop the operator and remove everything that it wrote",
		Long: `Stop the operator and remove its budgets, marks, claims, finalizers and webhooks. Every hold ends.
It refuses while an instance would be orphaned. Snapshots, CRDs and your own resources stay, and so do
the install's manifests, which kubectl or helm deletes.`,
		Example: `  holdfast uninstall --dry-run
  holdfast uninstall && kubectl delete --ignore-not-found -f install.yaml`,
		Args: cobra.NoArgs,
	}
	flags := apiclient.Bind(cmd)
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "print what would change, and change nothing")
	cmd.Flags().DurationVar(&options.StopTimeout, "timeout", 2*time.Minute, "time that the operator has to stop")
	cmd.Flags().StringSliceVar(&options.WatchNamespaces, "watch-namespaces", nil, "the namespaces that the operator was limited to, if it was")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("namespace") {
			return errors.New("--namespace does not limit an uninstall: name the install with --operator-namespace")
		}
		if options.StopTimeout <= 0 {
			return fmt.Errorf("--timeout is %s: it must be positive", options.StopTimeout)
		}
		c, err := flags.Connect(cmd)
		if err != nil {
			return err
		}
		if options.Kinds, err = c.AnyKind(); err != nil {
			return err
		}
		prefix, ending := "", "The operator is stopped, and nothing that it wrote is left."
		if options.DryRun {
			prefix, ending = "would ", "This was a dry run: nothing has changed."
		}
		options.Client, options.Namespace = c, c.OperatorNamespace
		options.Report = func(change string) { output.Linef(cmd.OutOrStdout(), "%s%s", prefix, change) }
		if err := uninstall.Run(cmd.Context(), options); err != nil {
			return err
		}
		output.Linef(cmd.OutOrStdout(), "%s", ending)
		return nil
	}
	return cmd
}
