package webhook

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/watchers"
)

// errGaveUp marks a probe that we stopped waiting for. Unlike a failure, it says nothing of the tracker.
var errGaveUp = errors.New("the review could not wait for the probe")

// sharedProbes runs one live probe of a pod at a time, however many reviews want one.
type sharedProbes struct {
	watcher Watcher
	clock   clock.PassiveClock
	flights singleflight.Group
	begun   atomic.Uint64 // counts probes
}

type probe struct {
	number uint64
	seen   hold.Observation
}

func (p *sharedProbes) last(_ context.Context, pod *corev1.Pod) hold.Observation {
	return p.watcher.Get(pod)
}

// fresh takes "idle" only from a probe that began after the call, since an earlier one may have missed a login.
func (p *sharedProbes) fresh(ctx context.Context, pod *corev1.Pod) hold.Observation {
	earlier := p.begun.Load()
	for {
		flight := p.flights.DoChan(string(pod.UID), func() (any, error) {
			// Other reviews may depend on the probe, so it outlives the one that started it.
			shared, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
			defer cancel()
			number := p.begun.Add(1)
			seen := p.watcher.Refresh(shared, pod)
			if seen.State == watchers.Unknown && shared.Err() != nil {
				seen.Err = errGaveUp
			}
			return probe{number, seen}, nil
		})
		select {
		case result := <-flight:
			if done := result.Val.(probe); done.seen.State != watchers.Absent || done.number > earlier {
				return done.seen
			}
		case <-ctx.Done():
			seen := p.watcher.Get(pod)
			if seen.State != watchers.Unknown || seen.Since.IsZero() {
				seen.State, seen.Since = watchers.Unknown, p.clock.Now()
			}
			seen.Err = errGaveUp
			return seen
		}
	}
}
