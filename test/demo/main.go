// Command demo shows holdfast at work on a real control plane, without root,
// Docker or a cluster. It reports what it observes, and fails if a step does
// not happen.
//
//	go run ./test/demo [--keep] [CHAPTER...]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	// With SIGPIPE caught, a closed pipe still ends in a clean-up.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

// run returns the exit status: 1 for a failed step, 2 for bad usage, 130 if interrupted.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	flags := flag.NewFlagSet("demo", flag.ContinueOnError)
	flags.SetOutput(stderr)
	keep := flags.Bool("keep", false, "keep the cluster up afterwards, until Ctrl-C, and print its kubeconfig")
	flags.Usage = func() {
		_, _ = fmt.Fprintln(stderr, "Usage: demo [--keep] [CHAPTER...]")
		flags.PrintDefaults()
		_, _ = fmt.Fprintln(stderr, "Chapters (all by default):")
		for _, c := range chapters {
			_, _ = fmt.Fprintf(stderr, "  %-10s %s\n", c.name, c.title)
		}
	}
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	chosen, err := chooseChapters(flags.Args())
	if err != nil {
		_, _ = fmt.Fprintln(stderr, err)
		flags.Usage()
		return 2
	}

	switch err := perform(ctx, &narrator{out: stdout, start: time.Now()}, stderr, chosen, *keep); {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		_, _ = fmt.Fprintln(stderr, "Interrupted.")
		return 130
	default:
		_, _ = fmt.Fprintln(stderr, "\nThe demo failed:", err)
		return 1
	}
}

func perform(ctx context.Context, voice *narrator, progress io.Writer, chosen []chapter, keep bool) (err error) {
	s := &stage{narrator: voice}
	defer func() { err = errors.Join(err, s.stop()) }()
	if err := s.start(ctx, progress); err != nil {
		return err
	}
	for _, c := range chosen {
		if err := s.play(ctx, c); err != nil {
			return fmt.Errorf("chapter %s: %w\n\nThe end of the operator's log:\n%s", c.name, err, s.operator.Tail())
		}
	}
	s.heading("Every step happened")
	if keep {
		return s.keep(ctx)
	}
	return nil
}
