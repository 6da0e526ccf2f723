// Package cli is the holdfast command.
package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-operator/holdfast/internal/cli/doctor"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
)

// New returns the root command for a binary that was started as program. It prints its own errors.
func New(program string) *cobra.Command {
	root := &cobra.Command{
		Use:          "holdfast",
		Short:        "Keep pods that people are working in safe from drains and rollouts",
		SilenceUsage: true,
	}
	name := filepath.Base(program)
	if strings.HasPrefix(name, "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl holdfast"}
	}
	// kubectl runs a program of this name to complete a plugin's arguments.
	if strings.HasPrefix(name, "kubectl_complete-") {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	root.AddCommand(newStatus(), newWhy(), newRelease(), newExtend(), newRollout(), newMachine(), newUninstall(), doctor.New())
	cleanErrors(root)
	root.AddCommand(newState(), newRun(), newConfig(), newVersion())
	return root
}

// cleanErrors sanitises the errors of cmd and those below it, which may quote the cluster.
func cleanErrors(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		cleanErrors(child)
	}
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			err := run(cmd, args)
			if err == nil {
				return nil
			}
			lines := strings.Split(err.Error(), "\n")
			for i := range lines {
				lines[i] = output.Clean(lines[i])
			}
			return errors.New(strings.Join(lines, "\n  "))
		}
	}
}
