package pki

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const untilRenewal = authorityLifetime - renewBefore

func TestNoHandshakeFailsThroughTwoRotations(t *testing.T) {
	r := newRig(t)
	a, b := r.synced(), r.synced()
	start := r.clock.Now()
	signers := map[string]bool{}

	// Peers and the second replica lag by a whole step, and are checked before and after they catch up.
	lagging := r.peers()
	for r.clock.Since(start) < untilRenewal+authorityLifetime+10*day {
		r.clock.Step(nextStep(*a.bundle.Load(), r.clock.Now()))
		require.NoError(t, lagging.reach(a), "before a sync, after %s", r.clock.Since(start))
		r.sync(a)
		current := r.peers()
		for _, p := range []peers{lagging, current} {
			require.NoError(t, errors.Join(p.reach(a), p.reach(b)), "after %s", r.clock.Since(start))
		}
		r.sync(b)
		lagging = current
		signers[a.serving.issuer.SerialNumber.String()] = true
	}
	assert.Len(t, signers, 3)
	assert.NotContains(t, r.secret(AuthoritySecret).Data, keyPreviousKey, "an expired authority was kept")
}

// nextStep is short around each change of the bundle or of its signer, and long in between.
func nextStep(b bundle, now time.Time) time.Duration {
	moments := []time.Time{b.newest.cert.NotAfter.Add(-renewBefore), b.published.Add(overlap)}
	if b.previous != nil {
		moments = append(moments, b.previous.cert.NotAfter)
	}
	step := 60 * day
	for _, moment := range moments {
		step = min(step, max(moment.Sub(now).Abs()*3/4, time.Hour))
	}
	return step
}

func TestSuccessorDoesNotSignUntilItHasBeenPublished(t *testing.T) {
	for _, unwritable := range []string{WebhookConfiguration, TrackerSecret} {
		t.Run(unwritable, func(t *testing.T) {
			r := newRig(t)
			k := r.synced()
			old := r.peers()
			denied := errors.New("denied")
			r.beforeWrite = func(o client.Object) error {
				if o.GetName() == unwritable {
					return denied
				}
				return nil
			}
			r.clock.Step(untilRenewal)
			for range 3 {
				require.ErrorIs(t, k.sync(t.Context()), denied)
				r.clock.Step(2 * overlap)
				require.NoError(t, old.reach(k))
			}

			r.beforeWrite = func(client.Object) error { return nil }
			r.sync(k)
			r.clock.Step(overlap - time.Minute)
			require.NoError(t, old.reach(k))
			r.clock.Step(time.Minute)
			require.NoError(t, r.peers().reach(k))
			require.Error(t, old.reach(k), "the successor never took over")
		})
	}
}

func TestOperatorReturnsFromAnOutage(t *testing.T) {
	for name, outage := range map[string]time.Duration{
		"past renewal":       untilRenewal + 30*day,
		"just before expiry": authorityLifetime - time.Hour,
		"past expiry":        3 * authorityLifetime,
		"clock set back":     -30 * day,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.synced()
			old := r.peers()
			r.clock.Step(outage)
			k := r.synced()
			if outage > 0 && outage < authorityLifetime {
				require.NoError(t, old.reach(k), "peers that have not caught up")
			}
			for range 15 {
				require.NoError(t, r.peers().reach(k))
				r.clock.Step(5 * time.Minute)
				require.NoError(t, r.peers().reach(k))
				r.sync(k)
			}
		})
	}
}

func TestReplicasWithSkewedClocksDoNotFight(t *testing.T) {
	r := newRig(t)
	ahead := r.synced()
	r.clock.Step(untilRenewal)
	r.sync(ahead)
	r.clock.Step(overlap)
	r.sync(ahead)

	behind := New(r.counted, Options{Namespace: namespace, InjectCA: true, Clock: clocktesting.NewFakeClock(r.clock.Now().Add(-10 * time.Minute))})
	writes := r.writes.Load()
	r.sync(behind, ahead, behind)
	assert.Equal(t, writes, r.writes.Load())
	require.NoError(t, errors.Join(r.peers().reach(ahead), r.peers().reach(behind)))
}

func TestLoserOfARaceAdoptsTheWinnersAuthority(t *testing.T) {
	for name, age := range map[string]time.Duration{"creation": 0, "renewal": untilRenewal} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			winner, loser := r.keeper(), r.keeper()
			if age > 0 {
				r.sync(winner, loser)
				r.clock.Step(age)
			}
			before := loser.bundle.Load()
			r.beforeWrite = func(client.Object) error {
				r.beforeWrite = func(client.Object) error { return nil }
				return winner.sync(t.Context())
			}
			err := loser.sync(t.Context())
			require.True(t, lostRace(err), "got %v", err)
			require.Same(t, before, loser.bundle.Load(), "used an authority that was not stored")

			writes := r.writes.Load()
			r.sync(loser)
			assert.Equal(t, writes, r.writes.Load())
			assert.Equal(t, winner.bundle.Load().trustPEM(), loser.bundle.Load().trustPEM())
		})
	}
}

func TestSlowReplicaCannotPublishAnOlderBundle(t *testing.T) {
	r := newRig(t)
	slow, fast := r.synced(), r.keeper()
	blank := shippedWebhooks()
	blank.ResourceVersion = r.webhooks().ResourceVersion
	require.NoError(t, r.api.Update(t.Context(), blank))
	r.beforeWrite = func(client.Object) error {
		r.beforeWrite = func(client.Object) error { return nil }
		require.NoError(t, r.api.Delete(t.Context(), r.secret(AuthoritySecret)))
		return fast.sync(t.Context())
	}
	require.True(t, lostRace(slow.sync(t.Context())))
	require.NoError(t, r.peers().reach(fast))
}
