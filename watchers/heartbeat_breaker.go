package watchers

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// breaker tells a few dead members from an outage.
type breaker struct {
	open bool
	// calmSince is when the breaker last closed, or a member last came back from the outage that opened it.
	calmSince instant
	// lullAt is the last scan at which too many members were at least halfway to stale.
	lullAt instant
	// losses has, for each member removed while due, when it stops counting.
	losses []instant
}

// lose is told of every member that leaves.
func (b *breaker) lose(m *member, now instant) {
	if m.wasDue {
		b.losses = append(b.losses, now.add(m.StaleAfter).add(m.Grace))
	}
}

// update opens or closes the breaker, and returns how many members may be stale. Members that have
// yet to report do not count: replacements launched into an outage would water it down.
func (b *breaker) update(census *Census, late int, maxStale intstr.IntOrString, now instant) (allowance int) {
	b.losses = slices.DeleteFunc(b.losses, func(until instant) bool { return until <= now })
	census.Limit, _ = intstr.GetScaledValueFromIntOrPercent(&maxStale, census.Healthy+census.Stale+len(b.losses), true)
	census.Limit = max(census.Limit, 0)
	allowance = max(census.Limit-len(b.losses), 0)
	if late > allowance {
		b.lullAt = now
	}

	census.BreakerOpen = census.Stale > allowance
	if b.open && !census.BreakerOpen {
		b.calmSince = now
	}
	b.open = census.BreakerOpen
	return allowance
}

// graceOver reports whether a stale member has waited long enough.
func (b *breaker) graceOver(m *member, now instant) bool {
	return m.Marked && now >= max(m.staleAt, m.markSeen).add(m.Grace) && now >= b.excusedUntil(m)
}

// excusedUntil returns the time up to which a member's silence may be the fleet's. After an outage
// that is at least StaleAfter, since an agent that was cut off may take that long to come back.
//
// An outage that ends just before it would open the breaker leaves the same stragglers, and shows
// only as a lull. A fleet that beats slowly is always in one, so that excuse is limited.
func (b *breaker) excusedUntil(m *member) instant {
	return max(m.staleAt, b.calmSince.add(max(m.Grace, m.StaleAfter)), min(b.lullAt, m.staleAt).add(m.StaleAfter))
}

// vouchedUntil returns the latest time, up to horizon, since which all but allowance members have
// been heard from. It reorders heard.
//
// Members beat at different moments, so when a whole fleet falls silent a few go stale first, below
// the limit. A member is therefore due only once enough of the others have been heard from after its
// last excuse ran out, which proves that its silence is its own.
func vouchedUntil(heard []instant, allowance int, horizon instant) instant {
	// Few are behind the horizon, unless there is an outage, so this is seldom sorted.
	heard = slices.DeleteFunc(heard, func(at instant) bool { return at >= horizon })
	if len(heard) <= allowance {
		return horizon
	}
	slices.Sort(heard)
	return heard[allowance]
}
