// Command chaos runs every feature of the operator under seeded faults, and checks what happens against
// its own record of the truth. It runs only inside a node of test/rig/cluster: start it with run.sh.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// A workload acts as one feature's users, and checks what the operator does to them. It may also be a
// starter, a checker or a settler.
type workload interface {
	// churn makes changes until faults ends, and then finishes what it has begun.
	churn(ctx, faults context.Context) error
}

// A starter returns once its feature is at work, before the first fault.
type starter interface{ start(context.Context) error }

// A checker checks its invariants once. It is called throughout the run, so it leaves what it cannot read for the next call.
type checker interface{ check(context.Context) }

// A settler returns what still differs from the state that the last changes asked for.
type settler interface{ settled(context.Context) error }

type options struct {
	seed     uint64
	duration time.Duration
	soak     bool
	dir      string
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e6), "chooses the order and length of faults and changes")
	flag.DurationVar(&o.duration, "duration", 0, "how long to start new rounds of faults; there is always one")
	flag.BoolVar(&o.soak, "soak", false, "leave the processes alive, and fail if they grow")
	flag.StringVar(&o.dir, "dir", "", "`folder` that has the commands in bin/, and gets the logs")
	flag.Parse()

	logf("seed %d", o.seed)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		logf("FAIL with SEED=%d:\n%v", o.seed, err)
		os.Exit(1)
	}
	logf("PASS with SEED=%d", o.seed)
}

func run(ctx context.Context, o options) error {
	if o.duration < 0 || o.duration > 12*time.Hour || (o.soak && o.duration < 5*time.Minute) {
		return errors.New("the duration must be at most 12h, and for a soak at least 5m")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, o.duration+4*patience, errors.New("the run outlasted its limit"))
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	w, err := newWorld(o, &record{abort: abort, counts: map[string]int{}})
	if err != nil {
		return err
	}
	err = w.run(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	w.printCounts()
	if err != nil {
		w.saveObjects()
	}
	return err
}

func (w *world) run(ctx context.Context) error {
	if err := w.install(ctx); err != nil {
		return err
	}
	workloads := []workload{
		newHolds(w, sidecar, "with-sidecar"), newHolds(w, nodeTracker, "label-only"), &deadlines{world: w}, &idleness{w},
		newFleet(w), newWorkers(w), newMirror(w), &signals{world: w},
	}
	for _, r := range removals {
		workloads = append(workloads, newDeletes(w, r))
	}
	for _, s := range shapes {
		workloads = append(workloads, &heartbeats{world: w, shape: s, tunnels: map[string]*tunnel{}})
	}
	if err := w.start(ctx, workloads); err != nil {
		return err
	}
	logf("every feature is at work")

	faults, endFaults := context.WithCancel(ctx)
	defer endFaults()
	growth := growth{terms: map[term]*[len(gauges)][]float64{}}
	jobs := []func() error{func() error {
		defer endFaults()
		return w.injectFaults(ctx)
	}}
	for _, l := range workloads {
		jobs = append(jobs, func() error { return work(ctx, faults, l) })
	}
	if w.soak {
		jobs = append(jobs, func() error {
			every(faults, 5*time.Second, func() { growth.sample(faults, w) })
			return nil
		})
	}
	if err := w.together(jobs...); err != nil {
		return err
	}
	if err := await(ctx, "convergence", w.logins.settled); err != nil {
		return err
	}
	logf("everything has converged")
	err := errors.Join(await(ctx, "both replicas", w.operators.ready), w.operators.checkLogs(), w.requireCounted(requiredOutcomes()...))
	if w.soak {
		err = errors.Join(err, growth.check())
	}
	return err
}

func (w *world) start(ctx context.Context, workloads []workload) error {
	watch := func(c checker) { every(ctx, w.pace(time.Second), func() { c.check(ctx) }) }
	go watch(w.logins)
	var jobs []func() error
	for _, l := range workloads {
		if c, ok := l.(checker); ok {
			go watch(c)
		}
		if s, ok := l.(starter); ok {
			jobs = append(jobs, func() error { return s.start(ctx) })
		}
	}
	return w.together(jobs...)
}

func work(ctx, faults context.Context, l workload) error {
	err := l.churn(ctx, faults)
	if s, ok := l.(settler); ok && err == nil {
		err = await(ctx, "convergence", s.settled)
	}
	return err
}

var began = time.Now()

func logf(format string, args ...any) {
	fmt.Printf("%s %6.1fs  %s\n", time.Now().Format(time.TimeOnly), time.Since(began).Seconds(), fmt.Sprintf(format, args...))
}
