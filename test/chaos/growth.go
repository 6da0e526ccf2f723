package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A gauge has grown if it rose by more than a tenth, plus its slack.
var gauges = [...]struct {
	name, metric string
	unit, slack  float64
}{
	{"RSS MiB", "process_resident_memory_bytes", 1 << 20, 4},
	{"heap MiB", "go_memstats_heap_alloc_bytes", 1 << 20, 2},
	{"goroutines", "go_goroutines", 1, 5},
	{"open files", "process_open_fds", 1, 5},
}

// A term is one process's time as leader or as standby. Only samples of one term can be compared, and on
// a starved machine a leader may lose its lease at any time.
type term struct {
	pid   int
	leads bool
}

// growth has each term's samples, by gauge.
type growth struct {
	terms  map[term]*[len(gauges)][]float64
	rounds int
	logged time.Time
}

func (g *growth) sample(ctx context.Context, w *world) {
	line := "sample:"
	g.rounds++
	for i := range w.operators.replicas {
		r := &w.operators.replicas[i]
		metrics := r.scrape(ctx)
		if len(metrics) == 0 {
			continue
		}
		t := term{r.process.Load().PID(), metrics.Select(leaderMetric).Sum() > 0}
		if g.terms[t] == nil {
			g.terms[t] = new([len(gauges)][]float64)
		}
		line += "  " + r.name
		for j, gauge := range gauges {
			value := metrics[gauge.metric] / gauge.unit
			g.terms[t][j] = append(g.terms[t][j], value)
			line += fmt.Sprintf(" %.0f %s,", value, gauge.name)
		}
	}
	if time.Since(g.logged) > time.Minute {
		g.logged = time.Now()
		logf("%s", line)
	}
}

// check fails if a gauge grew in any term that lasted for a third of the run.
func (g *growth) check() (err error) {
	checkedLeader := false
	for t, samples := range g.terms {
		if len(samples[0]) < g.rounds/3 {
			continue
		}
		role := "standby"
		if t.leads {
			role, checkedLeader = "leader", true
		}
		for j, gauge := range gauges {
			early, late, grew := trend(samples[j], gauge.slack)
			logf("growth: %-7s %-10s %6.1f -> %6.1f over %d of %d samples", role, gauge.name, early, late, len(samples[j]), g.rounds)
			err = errors.Join(err, unless(early > 0, "the %s has too few samples of %s", role, gauge.name),
				unless(!grew, "VIOLATION: the %s grew from %.1f to %.1f %s", role, early, late, gauge.name))
		}
	}
	return errors.Join(err, unless(checkedLeader, "no leader lasted for a third of the run, so it says nothing of growth"))
}

// trend compares the second quarter of the samples with the last; the first is warm-up. It takes the
// lower quartile of each, since faults and garbage make peaks and a leak raises the minimum.
func trend(samples []float64, slack float64) (early, late float64, grew bool) {
	quarter := len(samples) / 4
	if quarter < 4 {
		return 0, 0, false
	}
	floor := func(part []float64) float64 { return slices.Sorted(slices.Values(part))[len(part)/4] }
	early, late = floor(samples[quarter:2*quarter]), floor(samples[len(samples)-quarter:])
	return early, late, late > 1.1*early+slack
}
