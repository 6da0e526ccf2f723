// Package cli is the holdfast command.
package cli

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// New returns the root command for a binary that was started as program. It prints its own errors.
func New(program string) *cobra.Command {
	root := &cobra.Command{
		Use:          "holdfast",
		Short:        "Keep pods that people are working in safe from drains and rollouts",
		SilenceUsage: true,
	}
	if strings.HasPrefix(filepath.Base(program), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl holdfast"}
	}
	root.AddCommand(newRun(), newConfig())
	return root
}
