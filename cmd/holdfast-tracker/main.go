// Command holdfast-tracker reports who is working in a pod, as its sidecar or for a whole node.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"

	"github.com/holdfast-operator/holdfast/internal/tracker/extendcommand"
	"github.com/holdfast-operator/holdfast/internal/tracker/holdcommand"
	"github.com/holdfast-operator/holdfast/internal/tracker/selftest"
)

const usage = `Usage:
  holdfast-tracker [flags]                  run as a pod's sidecar
  holdfast-tracker node --tls-dir DIR       run for a whole node
  holdfast-tracker hold -- COMMAND [ARG...] hold the pod while a command runs
  holdfast-tracker extend DURATION          ask for more time before the pod is removed
  holdfast-tracker install DIR              copy this program into a folder

`

// Exit statuses, other than those of a held command.
const (
	failed   = 1
	badUsage = 2
)

// Locking in init keeps main on the first thread, which a process needs to rename itself.
func init() { runtime.LockOSThread() }

func main() { os.Exit(run(context.Background(), os.Args[1:], os.Stderr)) }

// run returns the exit status.
func run(ctx context.Context, args []string, stderr io.Writer) int {
	if slices.Equal(args, []string{selftest.Command}) {
		return selftest.Child()
	}
	flags := flag.NewFlagSet("holdfast-tracker", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		_, _ = io.WriteString(stderr, usage)
		flags.PrintDefaults()
	}
	define := sidecarCommand
	if len(args) > 0 {
		if named, ok := map[string]command{"node": nodeCommand, "hold": holdCommand, "extend": extendCommand, "install": installCommand}[args[0]]; ok {
			define, args = named, args[1:]
		}
	}
	start := define(flags)
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return badUsage
	}
	return start(ctx)
}

// command defines its flags, and returns what to run once they are parsed.
type command func(*flag.FlagSet) func(context.Context) int

func misused(flags *flag.FlagSet, problem string) int {
	_, _ = fmt.Fprintln(flags.Output(), problem)
	flags.Usage()
	return badUsage
}

func holdCommand(flags *flag.FlagSet) func(context.Context) int {
	return func(context.Context) int {
		if flags.NArg() == 0 {
			return misused(flags, "hold needs a command to run")
		}
		status, err := holdcommand.Run(flags.Arg(0), flags.Args()[1:]...)
		if err != nil {
			_, _ = fmt.Fprintln(flags.Output(), "holdfast-tracker hold:", err)
		}
		return status
	}
}

func extendCommand(flags *flag.FlagSet) func(context.Context) int {
	by := flags.String("by", "", "the `duration` to ask for, such as 30m, in place of the argument")
	return func(ctx context.Context) int {
		given := flags.Args()
		if *by != "" {
			given = append(given, *by)
		}
		if len(given) != 1 {
			return misused(flags, "extend needs one duration, such as 30m")
		}
		name, err := extendcommand.Name(given[0])
		if err != nil {
			_, _ = fmt.Fprintln(flags.Output(), "holdfast-tracker extend:", err)
			return badUsage
		}
		_, _ = fmt.Fprintf(flags.Output(), "Asking for %s more, which takes %s. If the pod has a deadline that may move, its terminals are told the new one.\n", given[0], extendcommand.Stay)
		if err := extendcommand.Run(ctx, name); err != nil {
			_, _ = fmt.Fprintln(flags.Output(), "holdfast-tracker extend:", err)
			return failed
		}
		return 0
	}
}

func installCommand(flags *flag.FlagSet) func(context.Context) int {
	return func(context.Context) int {
		if flags.NArg() != 1 || flags.Arg(0) == "" {
			return misused(flags, "install needs one folder")
		}
		if err := holdcommand.Install(flags.Arg(0)); err != nil {
			_, _ = fmt.Fprintln(flags.Output(), "holdfast-tracker install:", err)
			return failed
		}
		return 0
	}
}
