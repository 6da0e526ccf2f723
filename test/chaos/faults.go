package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/holdfast-operator/holdfast/test/rig/process"
)

// A fault returns once it is over. It fails unless it has seen itself take effect.
type fault struct {
	name   string
	inject func(context.Context, *rand.Rand) error
}

// injectFaults runs rounds until the duration has passed. A round has every fault once. The faults of
// one group run one at a time in a random order, and the groups run concurrently.
func (w *world) injectFaults(ctx context.Context) error {
	groups := w.faultGroups()
	for round, end := 0, time.Now().Add(w.duration); round == 0 || time.Now().Before(end); round++ {
		var running sync.WaitGroup
		for i, group := range groups {
			running.Go(func() { w.injectGroup(ctx, w.random(fmt.Sprint("faults", round, i)), group) })
		}
		if running.Wait(); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	logf("the faults are over")
	return nil
}

func (w *world) faultGroups() [][]fault {
	// An operator cannot start with bad settings, so that fault must not overlap those that restart it.
	operator := []fault{{"bad settings", w.badSettings}}
	var trackers, providers, destination, sources []fault
	if !w.soak {
		operator = append(operator, fault{"kill -9 of the leader", w.killLeader}, fault{"SIGSTOP of the leader", w.stopLeader}, fault{"API server restart", w.restartAPIServer})
		trackers = append(trackers, fault{"kill -9 of the node tracker", w.killNodeTracker})
	}
	for _, m := range []mode{partition, garbage, oversized} {
		trackers = append(trackers, fault{"trackers: " + string(m), func(ctx context.Context, r *rand.Rand) error { return w.breakTrackers(ctx, r, m) }})
		providers = append(providers, w.linkFault("providers", &w.providerLinks, m))
		destination = append(destination, w.linkFault("destination", &w.destinationLinks, m))
		sources = append(sources, w.linkFault("Signals' source", &w.signalLinks, m))
	}
	return [][]fault{operator, trackers, providers, destination, sources}
}

func (w *world) injectGroup(ctx context.Context, r *rand.Rand, group []fault) {
	for _, i := range r.Perm(len(group)) {
		if !pause(ctx, around(r, w.pace(3*time.Second))) {
			return
		}
		logf("fault: %s", group[i].name)
		if err := group[i].inject(ctx, r); err != nil {
			w.abort(fmt.Errorf("%s: %w", group[i].name, err))
			return
		}
		logf("over:  %s", group[i].name)
		w.count("fault: " + group[i].name)
	}
}

func (w *world) linkFault(name string, set *linkSet, m mode) fault {
	return fault{name + ": " + string(m), func(ctx context.Context, r *rand.Rand) error {
		links := set.all()
		for _, l := range links {
			defer l.fail(m)()
		}
		return w.awaitHits(ctx, r, links)
	}}
}

// awaitHits returns once there is a leader and each of the broken links has had a request.
func (w *world) awaitHits(ctx context.Context, r *rand.Rand, links []*link) error {
	// With no leader only the webhook would run into the fault.
	if _, err := w.operators.leader(ctx); err != nil {
		return err
	}
	pause(ctx, around(r, 4*time.Second))
	return await(ctx, "the operator to use the broken links", func(context.Context) (err error) {
		for _, l := range links {
			err = errors.Join(err, unless(l.fault.Load().hits.Load() > 0, "there was no request for the %s", l.name))
		}
		return err
	})
}

func (w *world) killLeader(ctx context.Context, _ *rand.Rand) error {
	leader, err := w.operators.leader(ctx)
	if err != nil {
		return err
	}
	end := w.open(&w.blind)
	leader.process.Load().Kill()
	end()
	_, err = w.operators.leader(ctx)
	return err
}

// stopLeader wakes the leader only when the other replica has taken over, so that for a while both act.
func (w *world) stopLeader(ctx context.Context, _ *rand.Rand) error {
	leader, err := w.operators.leader(ctx)
	if err != nil {
		return err
	}
	defer w.open(&w.blind)()
	stopped, other := leader.process.Load(), &w.operators.replicas[0]
	if other == leader {
		other = &w.operators.replicas[1]
	}
	if err := stopped.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	err = await(ctx, "the standby to lead", func(ctx context.Context) error { return unless(other.leads(ctx), "it does not") })
	go func() {
		err := await(ctx, "the old leader to exit", func(context.Context) error { return unless(stopped.Exited(), "it still runs") })
		if err != nil && ctx.Err() == nil {
			w.violate("%v", err)
		}
	}()
	return errors.Join(err, stopped.Signal(syscall.SIGCONT))
}

func (w *world) restartAPIServer(ctx context.Context, r *rand.Rand) error {
	pidFile := filepath.Join(w.nodeDir, "kube-apiserver.pid")
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	proc := fmt.Sprintf("/proc/%d/", pid)
	line, err := os.ReadFile(proc + "cmdline")
	args := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
	if err != nil || args[0] != "kube-apiserver" {
		return fmt.Errorf("process %d is not the node's API server", pid)
	}

	defer w.open(&w.blind)()
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return err
	}
	err = await(ctx, "the API server to end", func(context.Context) error {
		_, err := os.Stat(proc)
		return unless(err != nil, "it still runs")
	})
	if err != nil {
		return err
	}
	endOutage := w.open(&w.outages)
	pause(ctx, around(r, time.Second))
	endOutage()

	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = w.nodeDir
	server, err := process.Start(cmd)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(pidFile, []byte(strconv.Itoa(server.PID())), 0o600), server.Await(ctx, func(ctx context.Context) error {
		return w.clientset.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	}))
}

// Each of these would end every hold if the part before its mistake were applied.
var badSettings = []string{
	"features: {holds: false}\nwatchers: {tty: {intervall: 1s}}\n",
	"holds: {idleTimeout: 1s, drainDeadline: 1s, unknownTimeout: 5}\n",
	"features: {holds: false}\nholds: [\x00",
	"features: {holds: false}\n" + strings.Repeat("# padding\n", 40_000),
}

func (w *world) badSettings(ctx context.Context, r *rand.Rand) error {
	o := w.operators
	inForce := func(want float64) error {
		return await(ctx, fmt.Sprintf("holdfast_settings_valid to be %v", want), func(ctx context.Context) error {
			// A replica that lost its lease meanwhile cannot start until the file is good, and so is not waited for.
			if valid := o.replicas[0].scrape(ctx).Select("holdfast_settings_valid"); len(valid) > 0 && valid.Sum() == want {
				return nil
			}
			valid := o.replicas[1].scrape(ctx).Select("holdfast_settings_valid")
			return unless(len(valid) > 0 && valid.Sum() == want, "neither replica says so")
		})
	}
	if err := errors.Join(await(ctx, "both replicas", o.ready), o.writeSettings(badSettings[r.IntN(len(badSettings))])); err != nil {
		return err
	}
	err := inForce(0)
	pause(ctx, around(r, 2*time.Second))
	return errors.Join(err, o.writeSettings(goodSettings), inForce(1))
}
