// Command chaos runs every feature of the operator under seeded faults, and checks what happens against
// its own record of the truth. It runs only inside a node of test/cluster: start it with run.sh.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// A workload is one feature's users, and the judge of what the operator does to them.
type workload interface {
	// start returns once the feature is at work.
	start(context.Context) error
	// churn makes changes until its context ends.
	churn(context.Context)
	// check looks once for a broken promise. It is called from start to end, and what it cannot read it leaves for next time.
	check(context.Context)
	// settled returns what still differs from the state that the last changes asked for.
	settled(context.Context) error
}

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
	return err
}

func (w *world) run(ctx context.Context) error {
	if err := w.install(ctx); err != nil {
		return err
	}
	workloads := []workload{newHolds(w), newHeartbeats(w), newMachines(w), newMirror(w)}
	if err := each(workloads, func(l workload) error { return l.start(ctx) }); err != nil {
		return err
	}
	logf("every feature is at work")

	churning, stopChurn := context.WithCancel(ctx)
	defer stopChurn()
	var churners sync.WaitGroup
	growth := growth{terms: map[term]*[len(gauges)][]float64{}}
	for _, l := range workloads {
		churners.Go(func() { l.churn(churning) })
		go every(ctx, w.pace(time.Second), func() { l.check(ctx) })
	}
	if w.soak {
		churners.Go(func() { every(churning, 5*time.Second, func() { growth.sample(churning, w) }) })
	}
	if err := w.injectFaults(ctx); err != nil {
		return err
	}
	stopChurn()
	churners.Wait()

	logf("the faults are over")
	err := each(workloads, func(l workload) error {
		defer l.check(ctx)
		return await(ctx, "convergence", l.settled)
	})
	if err != nil {
		return err
	}
	logf("everything has converged")
	err = errors.Join(await(ctx, "both replicas", w.operators.ready), w.operators.checkLogs(), w.requireCounted(
		actHeld, actRefused, actEvicted, actRolled, actReaped, actLaunched, actTerminated, actReplaced, actCopied, actSecretCopied))
	if w.soak {
		err = errors.Join(err, growth.judge())
	}
	return err
}

var began = time.Now()

func logf(format string, args ...any) {
	fmt.Printf("%s %6.1fs  %s\n", time.Now().Format(time.TimeOnly), time.Since(began).Seconds(), fmt.Sprintf(format, args...))
}
