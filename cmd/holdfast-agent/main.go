// Command holdfast-agent reports a machine's health and logins to its Machine, and drains it when that is deleted.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/holdfast-operator/holdfast/internal/agent"
)

const usage = `Usage: holdfast-agent --credential FILE [--config FILE] [--proc DIR]

Exit status: 0 when stopped by a signal, 2 for a bad flag or file, 3 when the Machine is gone.

`

// Exit statuses. The Go runtime also uses 2, for a crash, so a supervisor should restart on it.
const (
	badInput    = 2
	machineGone = 3
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// A closed log pipe must not end the heartbeats. Unlike Ignore, Notify leaves commands the default action.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	status := run(ctx, os.Args[1:], os.Stderr)
	stop()
	os.Exit(status)
}

// run returns the exit status.
func run(ctx context.Context, args []string, stderr io.Writer) int {
	flags := flag.NewFlagSet("holdfast-agent", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		_, _ = io.WriteString(stderr, usage)
		flags.PrintDefaults()
	}
	credential := flags.String("credential", "", "JSON `file` with the Machine's credential; rewritten when the token is renewed")
	configFile := flags.String("config", "", "YAML `file` with checks, the drain command and timeouts")
	procDir := flags.String("proc", "/proc", "`folder` of the processes among which to look for logins")
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return badInput
	}
	refuse := func(err error) int {
		_, _ = fmt.Fprintln(stderr, "holdfast-agent:", err)
		return badInput
	}
	if flags.NArg() > 0 {
		return refuse(fmt.Errorf("unexpected argument %q; see --help", flags.Arg(0)))
	} else if *credential == "" {
		return refuse(errors.New("--credential is required; see --help"))
	}

	config := agent.DefaultConfig()
	if *configFile != "" {
		var err error
		if config, err = agent.LoadConfig(*configFile); err != nil {
			return refuse(err)
		}
	}
	log := slog.New(slog.NewTextHandler(stderr, nil))
	a, err := agent.New(*credential, *procDir, config, log)
	if err != nil {
		return refuse(err)
	}
	if err := a.Run(ctx); err != nil {
		log.Info("Stopping", "reason", err)
		return machineGone
	}
	return 0
}
