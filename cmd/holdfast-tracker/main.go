// Command holdfast-tracker runs beside a workload and reports the processes that have a terminal.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/holdfast-operator/holdfast/internal/tracker"
	"github.com/holdfast-operator/holdfast/internal/trackerapi"
)

func main() {
	shrinkRuntime()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stderr))
}

// shrinkRuntime trades speed that the tracker does not need for memory that every pod pays for.
// Go's defaults let a tiny heap grow to 4 MiB, and keep caches for each core of the node.
func shrinkRuntime() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
}

// run returns the exit status: 2 for bad usage, 1 for any other failure.
func run(ctx context.Context, args []string, stderr io.Writer) int {
	flags := flag.NewFlagSet("holdfast-tracker", flag.ContinueOnError)
	flags.SetOutput(stderr)
	listen := flags.String("listen", fmt.Sprintf(":%d", trackerapi.DefaultPort), "`address` to serve /status, /readyz and /metrics on")
	proc := flags.String("proc", "/proc", "`folder` where the proc file system is mounted")
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	if flags.NArg() > 0 {
		_, _ = fmt.Fprintf(stderr, "unexpected argument %q\n", flags.Arg(0))
		flags.Usage()
		return 2
	}

	log := slog.New(slog.NewJSONHandler(stderr, nil))
	if err := serve(ctx, *listen, *proc, log); err != nil {
		log.Error("Cannot run", "error", err)
		return 1
	}
	log.Info("Stopped")
	return 0
}

func serve(ctx context.Context, address, proc string, log *slog.Logger) error {
	if _, err := os.ReadDir(proc); err != nil {
		return fmt.Errorf("--proc must name a readable folder: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen, and give its port in the pod's holdfast.dev/tracker-port annotation", err)
	}
	log.Info("Listening", "address", listener.Addr().String(), "proc", proc)
	return tracker.NewServer(tracker.Scanner{Proc: proc}.Scan, log).Serve(ctx, listener)
}
