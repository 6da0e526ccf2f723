package cli

import (
	"github.com/spf13/cobra"

	"github.com/holdfast-operator/holdfast/internal/settings"
)

func newConfig() *cobra.Command {
	return group("config", "Work with the operator's settings file", &cobra.Command{
		Use:   "check FILE",
		Short: "Check a settings file and print the effective settings",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			effective, err := settings.Load(args[0])
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(effective.YAML())
			return err
		},
	})
}
