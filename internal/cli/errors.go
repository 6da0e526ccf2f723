package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-operator/holdfast/internal/cli/output"
)

// troubleError exits with status 2. It is for a command like diff, whose status 1 is a result and no failure.
type troubleError struct{ error }

// ExitCode returns the exit status for an error of the root command.
func ExitCode(err error) int {
	if errors.As(err, new(troubleError)) {
		return 2
	}
	return 1
}

// cleanError is an error that may quote the cluster, made safe for a terminal.
type cleanError struct{ cause error }

func (e cleanError) Unwrap() error { return e.cause }

func (e cleanError) Error() string {
	lines := strings.Split(e.cause.Error(), "\n")
	for i := range lines {
		lines[i] = output.Clean(lines[i])
	}
	return strings.Join(lines, "\n  ")
}

// cleanErrors makes every error of cmd, and of the commands below it, a cleanError.
func cleanErrors(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		cleanErrors(child)
	}
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if err := run(cmd, args); err != nil {
				return cleanError{err}
			}
			return nil
		}
	}
}
