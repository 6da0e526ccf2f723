package watchers

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
)

var (
	errFleetClosed  = errors.New("the fleet is closed")
	errNoStaleAfter = errors.New("its StaleAfter is not positive")
)

// FleetConfig configures one fleet.
type FleetConfig struct {
	// MaxStale is a count, or a share such as "40%" that is rounded up. With more stale members than
	// this, none is due. A value that is neither counts as zero.
	MaxStale intstr.IntOrString
	// Check runs before each scan, and must fail unless the reports are complete and current: when
	// the watch has not synced, or its server does not answer. Nil means that they always are.
	Check func(context.Context) error
	// RequireSignals stops all judging while there is a signal that no member has, since that looks like a typo.
	RequireSignals bool
	// AwaitSignals gives each signal FirstTimeout to appear, and StaleAfter to return if it vanishes. The member is
	// judged by its other signals meanwhile. Without it, a member that has only some of its signals is stale at once.
	AwaitSignals bool
	// RequirePace keeps every member from being due while the fleet beats less often than StaleAfter, or while its
	// first beats have yet to show that it does not. See [Census.SlowPeriod].
	RequirePace bool
}

// Fleet is a set of members that share a breaker. It is safe for concurrent use, and no method
// blocks except Scan.
type Fleet[K comparable] struct {
	name    string
	scanner *HeartbeatScanner[K]
	config  FleetConfig

	mu      sync.Mutex
	members map[K]*member
	closed  bool
	// observing is set from a scan that succeeds until Distrust. since is when that began.
	observing, everObserved bool
	since, lastScan         instant
	// interruptions counts calls of Distrust, so that a scan notices one made during its check.
	interruptions uint64
	breaker       breaker
	census        Census
}

// Report records what a member shows now. The fleet keeps h.Signals, which must not change afterwards.
func (f *Fleet[K]) Report(key K, h Heartbeat) {
	maxGap := f.scanner.maxGap()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return
	}
	if h.Err == nil && h.StaleAfter <= 0 {
		h.Err = errNoStaleAfter
	}
	now := f.scanner.now()
	m := f.members[key]
	approvalWithdrawn := m != nil && m.Approved && !h.Approved
	if m != nil && m.continues(h) {
		m.update(h, f.watchedFrom(now, maxGap), now)
	} else {
		fresh := newMember(h, f.config.AwaitSignals, now)
		if m != nil {
			if m.UID != h.UID {
				f.breaker.noteRemoval(m, now)
			}
			fresh.verdict = m.verdict // So that setVerdict can tell whether there is a change to publish.
			if fresh.verdict.Health == Healthy {
				fresh.verdict.Health = Unjudged
			}
		}
		m, f.members[key] = fresh, fresh
	}
	if !f.judging() {
		return
	}
	// A recovery counts at once. Becoming due waits for the scan, which sees the whole fleet.
	v := m.judge(now, f.since, f.census.SlowPeriod)
	v.Due = v.Health == Stale && m.verdict.Due && !approvalWithdrawn && v.UID == m.verdict.UID && f.breaker.waitedEnough(m, now)
	f.setVerdict(key, m, v, now)
}

// Remove forgets a member. One that was due still counts against MaxStale for its StaleAfter and Grace.
// Otherwise an outage that spreads slowly could have the whole fleet deleted, a few members at a time.
func (f *Fleet[K]) Remove(key K) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.members[key]
	if m == nil {
		return
	}
	delete(f.members, key)
	f.breaker.noteRemoval(m, f.scanner.now())
	if m.Marked || m.verdict.Health == Unreadable {
		f.scanner.config.Members.Publish(key)
	}
}

// Distrust says that reports may have been missed, as when a watch breaks. No member is judged until
// the next scan that succeeds, and every silence is then timed afresh.
func (f *Fleet[K]) Distrust(cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.interruptions++
	f.observing = false
	census := f.census
	census.Err, census.ObservedSince = cause, time.Time{}
	f.setCensus(census)
}

// Verdict returns the latest judgement of a member. It is Unjudged if scans have stopped.
func (f *Fleet[K]) Verdict(key K) Verdict {
	maxGap := f.scanner.maxGap()
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.members[key]
	if m == nil {
		return Verdict{}
	}
	if !f.judging() || f.scanner.now() > f.lastScan.add(maxGap) {
		return Verdict{UID: m.UID, Marked: m.Marked}
	}
	return m.verdict
}

// DueIn returns the least time until a stale member can be due, if it is marked by now. The quorum and further
// outages can add to that. known is false for any other member, and while an open breaker or a slow fleet keeps
// the member for however long that lasts.
func (f *Fleet[K]) DueIn(key K) (wait time.Duration, known bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.members[key]
	if m == nil || !f.judging() || m.verdict.Health != Stale || f.census.keeps(m) {
		return 0, false
	}
	now := f.scanner.now()
	return time.Duration(max(f.breaker.waitEnd(m, now), now) - now), true
}

// Census returns the outcome of the latest scan.
func (f *Fleet[K]) Census() Census {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.census
}

// Republish publishes every member that is stale, marked or unreadable, for a caller whose own
// reasons to leave them alone have changed.
func (f *Fleet[K]) Republish() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for key, m := range f.members {
		if needsAttention(m.verdict) {
			f.scanner.config.Members.Publish(key)
		}
	}
}

// Close ends the fleet and forgets its members.
func (f *Fleet[K]) Close() {
	f.scanner.mu.Lock()
	if f.scanner.fleets[f.name] == f {
		delete(f.scanner.fleets, f.name)
	}
	f.scanner.mu.Unlock()

	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed, f.observing, f.members = true, false, nil
}

func (f *Fleet[K]) judging() bool { return f.observing && len(f.census.UnseenSignals) == 0 }

// watchedFrom returns the time since which every report has come as it happened. Only the pace is timed from
// it, so without RequirePace it is always now.
func (f *Fleet[K]) watchedFrom(now instant, maxGap time.Duration) instant {
	if !f.config.RequirePace || !f.observing || now > f.lastScan.add(maxGap) {
		return now
	}
	return f.since
}

// setVerdict stores a member's verdict and publishes it if it has changed and needs attention.
func (f *Fleet[K]) setVerdict(key K, m *member, v Verdict, now instant) {
	before := m.verdict
	m.verdict = v
	m.wasDue = v.Due || (m.wasDue && v.Health == Stale)
	if m.inOutage && v.Health != Stale {
		m.inOutage = false
		f.breaker.recoveredAt = now
	}
	if (needsAttention(before) || needsAttention(v)) && !sameVerdict(before, v) {
		f.scanner.config.Members.Publish(key)
	}
}

func needsAttention(v Verdict) bool { return v.Marked || v.Health == Stale || v.Health == Unreadable }

func sameVerdict(a, b Verdict) bool {
	return a.UID == b.UID && a.Health == b.Health && a.Cause == b.Cause && a.Signal == b.Signal &&
		a.Marked == b.Marked && a.Due == b.Due && errorText(a.Err) == errorText(b.Err)
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// setCensus stores a census, and publishes the fleet's name if it differs from the last.
func (f *Fleet[K]) setCensus(census Census) {
	before := f.census
	f.census = census
	same := before.Counts == census.Counts && before.BreakerOpen == census.BreakerOpen && before.SlowPeriod == census.SlowPeriod &&
		before.ObservedSince.Equal(census.ObservedSince) && slices.Equal(before.UnseenSignals, census.UnseenSignals) &&
		errorText(before.Err) == errorText(census.Err)
	if topic := f.scanner.config.Fleets; topic != nil && !same && !f.closed {
		topic.Publish(f.name)
	}
}
