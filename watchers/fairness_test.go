package watchers

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tenants returns targets in the namespaces prefix0, prefix1 and so on.
func tenants(prefix string, namespaces, each int) (all []thing) {
	for i := range namespaces {
		all = append(all, things(fmt.Sprint(prefix, i, ":"), each)...)
	}
	return all
}

// longestWait returns the longest that any of the targets has gone without a probe since from.
func (r *rig) longestWait(from time.Time, targets ...thing) (longest time.Duration) {
	for _, target := range targets {
		previous := from
		for _, at := range append(r.probed(target), time.Now()) {
			if at.After(previous) {
				longest, previous = max(longest, at.Sub(previous)), at
			}
		}
	}
	return longest
}

// This has the proportions of 3,000 bad trackers among 10,000 with the default tuning, in an eighth of the
// slots. There are as many bad namespaces for each slot, and the healthy targets take as much of the interval.
func TestBadNamespacesDoNotDelayOthers(t *testing.T) {
	const interval = 2 * time.Second
	healthy := answersAfter(50*time.Millisecond, Present)
	for fault, behave := range map[string]behaviour{
		"hung":             answersAfter(time.Hour, Present),
		"just in time":     answersAfter(990*time.Millisecond, Present),
		"never quite slow": answersAfter(240*time.Millisecond, Present),
	} {
		for layout, c := range map[string]struct{ bad, good []thing }{
			"one beside one":   {tenants("bad", 1, 375), tenants("good", 1, 70)},
			"one beside many":  {tenants("bad", 1, 375), tenants("good", 10, 9)},
			"many beside many": {tenants("bad", 4, 94), tenants("good", 10, 9)},
		} {
			for _, since := range []string{"the start", "just now"} {
				t.Run(fault+"/"+layout+"/since "+since, func(t *testing.T) {
					withRig(t, Tuning{Concurrency: 8}, func(t *testing.T, r *rig) {
						r.lists(slices.Concat(c.bad, c.good)...)
						r.set(healthy, c.good...)
						if since == "just now" {
							r.start()
							r.pass(interval + interval/2)
						}
						r.set(behave, c.bad...)
						from := time.Now()
						if since == "the start" {
							r.start()
						}
						r.pass(5 * interval)
						assert.Less(t, r.longestWait(from, c.good...), 2*interval)
					})
				})
			}
		}
	}
}

func TestManySlowNamespacesLeaveALargeOneMostOfThePool(t *testing.T) {
	withRig(t, Tuning{Concurrency: 8}, func(t *testing.T, r *rig) {
		bad, good := tenants("bad", 7, 50), tenants("good", 1, 90)
		r.lists(slices.Concat(bad, good)...)
		r.set(answersAfter(50*time.Millisecond, Present), good...)
		r.set(answersAfter(990*time.Millisecond, Present), bad...)
		from := time.Now()
		r.start()
		r.pass(10 * time.Second)
		assert.Less(t, r.longestWait(from, good...), 4*time.Second)
		r.pass(3 * time.Minute)
		for _, target := range bad {
			require.NotEmpty(t, r.probed(target), "every slow target gets its turn")
		}
	})
}

func TestAnotherNamespaceFindsAFreeSlotAtAnyMoment(t *testing.T) {
	for fault, delay := range map[string]time.Duration{"hung": time.Hour, "slow": 990 * time.Millisecond, "never quite slow": 240 * time.Millisecond} {
		t.Run(fault, func(t *testing.T) {
			withRig(t, Tuning{Concurrency: 8}, func(t *testing.T, r *rig) {
				bad := tenants("bad", 1, 100)
				r.lists(append(bad, "good:healthy", "good:failing")...)
				r.set(answersAfter(delay, Present), bad...)
				r.set(refuses, "good:failing")
				r.start()
				for range 100 {
					r.pass(330 * time.Millisecond)
					for _, target := range bad {
						r.PollNow(target)
					}
					for _, target := range []thing{"good:healthy", "good:failing"} {
						before := len(r.probed(target))
						r.PollNow(target)
						require.Len(t, r.probed(target), before+1, target)
					}
				}
			})
		})
	}
}

func TestATargetThatFailedOnceGoesAheadOfNamespacesThatKeepFailing(t *testing.T) {
	for _, namespaces := range []int{1, 100} {
		t.Run(fmt.Sprint(namespaces), func(t *testing.T) {
			withRig(t, Tuning{Concurrency: 8}, func(t *testing.T, r *rig) {
				bad := tenants("bad", namespaces, 200/namespaces)
				r.lists(append(bad, "good:a")...)
				r.set(answersAfter(time.Hour, Present), bad...)
				r.start()
				r.pass(time.Minute)
				r.set(refuses, "good:a")
				require.Error(t, r.Refresh(t.Context(), "good:a").Err)
				r.set(nil, "good:a")
				r.pass(4 * time.Second)
				assert.Equal(t, Present, r.Get("good:a").State)
			})
		})
	}
}

func TestTargetsKnownToBeSlowDoNotDelayTheirOwnNamespace(t *testing.T) {
	withRig(t, Tuning{Concurrency: 8}, func(t *testing.T, r *rig) {
		slow, quick := things("a:slow", 200), things("a:quick", 20)
		r.lists(slices.Concat(slow, quick)...)
		r.set(answersAfter(990*time.Millisecond, Present), slow...)
		r.start()
		r.pass(30 * time.Second)
		from := time.Now()
		r.pass(30 * time.Second)
		assert.LessOrEqual(t, r.longestWait(from, quick...), 3*time.Second)
	})
}

func TestSlowProbesDoNotKeepFailingTargetsFromBeingRetried(t *testing.T) {
	withRig(t, Tuning{Concurrency: 4}, func(t *testing.T, r *rig) {
		slow := things("slow", 100)
		r.lists(append(slow, "failed")...)
		r.set(answersAfter(990*time.Millisecond, Present), slow...)
		r.set(refuses, "failed")
		r.start()
		require.Error(t, r.Refresh(t.Context(), "failed").Err)
		r.set(nil, "failed")
		r.pass(30 * time.Second)
		assert.Equal(t, Present, r.Get("failed").State)
	})
}

func TestNamespacesThatLeaveGiveBackEverything(t *testing.T) {
	withRig(t, Tuning{Concurrency: 4}, func(t *testing.T, r *rig) {
		hung, slow := tenants("hung", 3, 20), tenants("slow", 3, 20)
		r.lists(slices.Concat(hung, slow, tenants("good", 3, 20))...)
		r.set(answersAfter(time.Hour, Present), hung...)
		r.set(answersAfter(600*time.Millisecond, Present), slow...)
		r.start()
		r.pass(21 * time.Second)
		r.lists()
		r.pass(2 * time.Second)
		p := &r.pools
		assert.Empty(t, p.namespaces)
		assert.Zero(t, p.fast+p.slow+len(p.demoting))
		for _, l := range []lane{p.responsive, p.sluggish, p.failing} {
			assert.Zero(t, l.slots)
			assert.Zero(t, l.waiting)
		}
	})
}
