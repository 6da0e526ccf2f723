package lifecycle

import (
	"time"

	"github.com/cenkalti/backoff/v4"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/machine/providerpool"
)

// memory is what this process has seen of a Machine. Losing it only makes us wait longer or ask again.
// A Machine has one pass at a time, so it needs no lock.
type memory struct {
	uid types.UID
	// beat is the agent's latest heartbeat, and beatAt when we first saw it.
	beat   v1alpha1.Timestamp
	beatAt time.Time
	// missingSince is when the provider began to answer NotFound, or zero.
	missingSince time.Time
	// providerID is the last that the provider gave.
	providerID string
	// accountRenewed is set once the account has been made again for a termination.
	accountRenewed bool
	// accountChecked is set once the agent's account is known to exist.
	accountChecked bool

	backoff          *backoff.ExponentialBackOff
	failure          error
	failedGeneration int64
	retryAt          time.Time
}

func (r *reconciler) remember(m *v1alpha1.Machine, now time.Time) *memory {
	key := client.ObjectKeyFromObject(m)
	stored, _ := r.memories.Load(key)
	mem, _ := stored.(*memory)
	if mem == nil || mem.uid != m.UID {
		mem = &memory{uid: m.UID, beatAt: now}
		r.memories.Store(key, mem)
	}
	if beat := latestBeat(m); beat != mem.beat {
		mem.beat, mem.beatAt = beat, now
	}
	return mem
}

// latestBeat is empty if the agent has never reported.
func latestBeat(m *v1alpha1.Machine) (beat v1alpha1.Timestamp) {
	for _, c := range m.Status.Conditions {
		beat = max(beat, c.LastHeartbeatTime)
	}
	return beat
}

func (mem *memory) backOff(err error, now time.Time) {
	if mem.backoff == nil {
		mem.backoff = backoff.NewExponentialBackOff(backoff.WithMaxInterval(20*time.Second), backoff.WithMaxElapsedTime(0))
	}
	mem.failure, mem.retryAt = err, now.Add(max(mem.backoff.NextBackOff(), providerpool.RetryAfter(err)))
}

func (mem *memory) succeeded() { mem.backoff, mem.failure = nil, nil }
