package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/holdfast-operator/holdfast/internal/tracker"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/selftest"
	"github.com/holdfast-operator/holdfast/internal/tracker/session"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

func sidecarCommand(flags *flag.FlagSet) func(context.Context) int {
	address := flags.String("listen", fmt.Sprintf(":%d", trackerapi.DefaultPort), "`address` to serve /status, /warn, /readyz and /metrics on")
	return daemon(flags, func(ctx context.Context, fs proc.FS, log *slog.Logger) error {
		// Every pod pays for a sidecar's memory, and Go's default lets a tiny heap grow to 4 MiB.
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(25)
		}
		listener, err := net.Listen("tcp", *address)
		if err != nil {
			return fmt.Errorf("%w; choose another address with --listen, and give its port in the pod's holdfast.dev/tracker-port annotation", err)
		}
		log.Info("Listening", "address", listener.Addr().String())
		pod := session.NewPodWithConsoles(fs)
		pod.Blind = selfTest(ctx, log)
		// If this scan fails, so will a request's, which logs it.
		first, _ := pod.Scan()
		logBlindness(log, cmp.Or(first.Status.Blind, pod.Blind))
		return tracker.NewSidecar(pod, log).Serve(ctx, listener)
	})
}

func nodeCommand(flags *flag.FlagSet) func(context.Context) int {
	address := flags.String("listen", fmt.Sprintf(":%d", trackerapi.NodePort), "`address` to serve the operator on, with mutual TLS")
	healthAddress := flags.String("health-listen", "", "`address` to serve /readyz and /metrics on, without TLS (default none)")
	tlsDir := flags.String("tls-dir", "", "`folder` with ca.crt, tls.crt and tls.key (required)")
	start := daemon(flags, func(ctx context.Context, fs proc.FS, log *slog.Logger) error {
		containers := session.NewNode(fs)
		node, err := tracker.NewNode(containers, *tlsDir, log)
		if err != nil {
			return err
		}
		listener, err := net.Listen("tcp", *address)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		var health net.Listener
		if *healthAddress != "" {
			if health, err = net.Listen("tcp", *healthAddress); err != nil {
				_ = listener.Close()
				return fmt.Errorf("--health-listen: %w", err)
			}
			log = log.With("health", health.Addr().String())
		}
		log.Info("Listening", "address", listener.Addr().String())
		if containers.Blind = selfTest(ctx, log); fs.Self() == 1 {
			containers.Blind = cmp.Or(containers.Blind, "it is the first process of its PID namespace; set hostPID: true on its pod")
		}
		logBlindness(log, containers.Blind)
		return node.Serve(ctx, listener, health)
	})
	return func(ctx context.Context) int {
		if *tlsDir == "" {
			return misused(flags, "node needs --tls-dir")
		}
		return start(ctx)
	}
}

// selfTest returns why the tracker is blind, or nothing. A test that cannot run is no evidence of that.
func selfTest(ctx context.Context, log *slog.Logger) string {
	blind, err := selftest.Run(ctx)
	if err != nil {
		log.Warn("Cannot test whether terminals are visible; assuming that they are", "error", err)
	}
	return blind
}

func logBlindness(log *slog.Logger, reason string) {
	if reason != "" {
		log.Error("The tracker is blind", "reason", reason)
	}
}

// daemon wraps serve in what both modes share: the --proc flag, logging and signals.
func daemon(flags *flag.FlagSet, serve func(context.Context, proc.FS, *slog.Logger) error) func(context.Context) int {
	dir := flags.String("proc", "/proc", "`folder` where the proc file system is mounted")
	return func(ctx context.Context) int {
		if flags.NArg() > 0 {
			return misused(flags, fmt.Sprintf("unexpected argument %q", flags.Arg(0)))
		}
		// Only hold needs the first thread, and Go would keep caches for each core of the node.
		runtime.UnlockOSThread()
		if os.Getenv("GOMAXPROCS") == "" {
			runtime.GOMAXPROCS(1)
		}
		ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
		// After the first signal, a second one ends the process at once.
		context.AfterFunc(ctx, stop)

		log, fs := slog.New(slog.NewJSONHandler(flags.Output(), nil)), proc.At(*dir)
		_, err := fs.List()
		if err != nil {
			err = fmt.Errorf("--proc must name a readable folder: %w", err)
		} else {
			err = serve(ctx, fs, log)
		}
		if err != nil {
			log.Error("Cannot run", "error", err)
			return failed
		}
		log.Info("Stopped")
		return 0
	}
}
