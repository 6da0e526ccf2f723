// Package cli is the holdfast command.
package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-operator/holdfast/internal/cli/doctor"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/version"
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
	root.AddCommand(
		newStatus(), newWhy(), newHold(), newRelease(), newExtend(), newReap(), newUninstall(), doctor.New(),
		group("rollout", "Follow the rollout of a workload or a MachineSet", newRolloutStatus()),
		group("machine", "Set up the agents of Machines", newCredential()),
		group("signal", "Try a Signal on a saved reply, or poll one now", newSignalTest(), newSignalPoll()),
		group("state", "List, compare and restore the state that a StateMirror has stored", newStateList(), newStateDiff(), newStateRestore()),
	)
	cleanErrors(root)
	root.AddCommand(newRun(), newConfig(), newVersion())
	return root
}

// group is a command that only has others. Left to itself, cobra would answer a misspelt one with
// the help and exit status 0.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, ValidArgsFunction: cobra.NoFileCompletions}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var names []string
		for _, child := range cmd.Commands() {
			names = append(names, child.Name())
		}
		return fmt.Errorf("unknown command %q for %q: use %s", args[0], cmd.CommandPath(), strings.Join(names, " or "))
	}
	cmd.AddCommand(commands...)
	return cmd
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print this binary's version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "holdfast %s (%s, %s/%s)\n", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}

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
