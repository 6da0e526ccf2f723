package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// lateRefusals is how many refusals after the deadline make a violation. One is not enough, because a
// replica that fails to read the pod answers that request from its cache.
const lateRefusals = 3

// deadlines drains pods whose users never log out. Short drains follow each other, and end during whichever
// fault is active. A long one starts before the first fault, and its deadline is shortened after the last. A
// deadline counts from the drain's start, so the long drain ends on time only if no crash has moved that start.
type deadlines struct {
	*world
	long *drain
}

// A drain is a stream of evictions of one held pod.
type drain struct {
	*login
	length time.Duration
	// The deadline's start lies in this span: after our first attempt, and before we saw it on the pod.
	started span
	late    int
}

func (d *deadlines) start(ctx context.Context) (err error) {
	if d.long, err = d.begin(ctx, "deadline-long", nodeTracker, forever); err != nil {
		return err
	}
	return await(ctx, "the first deadline to start", func(ctx context.Context) error {
		refusal := d.try(ctx, d.long)
		return unless(!d.long.started.to.IsZero(), "the pod has none, and its eviction got: %v", refusal)
	})
}

func (d *deadlines) begin(ctx context.Context, name string, t tracker, length time.Duration) (*drain, error) {
	l, err := d.heldPod(ctx, optedIn(name, map[string]string{hold.AnnotationDrainDeadline: length.String()}), t, d.kubectlExec)
	if err != nil {
		return nil, err
	}
	dr := &drain{login: l, length: length, started: span{from: time.Now()}}
	l.limit.Store(new(dr.started.from.Add(length)))
	return dr, nil
}

func (d *deadlines) churn(ctx, faults context.Context) error {
	return d.together(func() error { return d.drainLong(ctx, faults) }, func() error {
		r := d.random("deadlines")
		for serial := 0; serial == 0 || pause(faults, around(r, d.pace(2*time.Second))); serial++ {
			dr, err := d.begin(ctx, fmt.Sprintf("deadline-%d", serial), trackers[serial%len(trackers)], around(r, 6*time.Second).Round(time.Second))
			if err != nil {
				return err
			}
			if err := d.finish(ctx, dr, sawDeadlinePassed); err != nil {
				return err
			}
		}
		return nil
	})
}

func (d *deadlines) drainLong(ctx, faults context.Context) error {
	dr := d.long
	every(faults, d.pace(time.Second), func() { _ = d.try(ctx, dr) })
	dr.length = secondsPast(dr.started.from)
	dr.limit.Store(new(dr.started.from.Add(dr.length)))
	err := d.awaitPatch(ctx, object("v1", "Pod", dr.pod), `{"metadata": {"annotations": {%q: %q}}}`, hold.AnnotationDrainDeadline, dr.length)
	if err != nil {
		return err
	}
	return d.finish(ctx, dr, sawDeadlineKept)
}

func (d *deadlines) finish(ctx context.Context, dr *drain, outcome string) error {
	return d.awaitEviction(ctx, dr.login, outcome, func() error { return d.try(ctx, dr) })
}

// try evicts once. Past the deadline the budget may still refuse, since only a leader removes it. The
// webhook reads the pod and the clock, so it must not call the pod held.
func (d *deadlines) try(ctx context.Context, dr *drain) error {
	attempt, err := d.evict(ctx, dr.pod, dr.uid)
	says := func(text string) bool { return apierrors.IsTooManyRequests(err) && strings.Contains(err.Error(), text) }
	// A slow machine takes seconds to remove the budget and the pod, which would hide a deadline that came that much too soon.
	if early := dr.started.from.Add(dr.length).Sub(attempt.to); early > 0 && (err == nil || says("the drain deadline passed")) {
		d.violate("the hold on pod %s ended at least %s before its drain deadline", dr.pod, early.Round(time.Millisecond))
	}
	if !says(dr.pod + " is held") {
		return err
	}
	d.count(sawDeadlineRefused)
	if dr.started.to.IsZero() {
		var pod corev1.Pod
		if d.api.Get(ctx, key(dr.pod), &pod) == nil && podstatus.Condition(&pod, hold.ConditionDrain) != nil {
			dr.started.to = time.Now().Add(time.Second) // The start is rounded up.
		}
	} else if over := attempt.from.Sub(dr.started.to) - dr.length; over > 0 && attempt.length() < shortestTimeout {
		if dr.late++; dr.late == lateRefusals {
			d.violate("pod %s is still held, at least %s after its drain deadline: %v", dr.pod, over.Round(time.Millisecond), err)
		}
	}
	return err
}
