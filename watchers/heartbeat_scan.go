package watchers

import (
	"context"
	"errors"
	"time"
)

var errInterrupted = errors.New("observation was interrupted during the scan")

// Census is the outcome of one scan of a fleet.
type Census struct {
	Counts
	// BreakerOpen is set while more members are stale, or were recently deleted, than MaxStale allows.
	BreakerOpen bool
	// SlowPeriod is set, under RequirePace, while the fleet beats less often than StaleAfter. It is about how often
	// the fleet does beat. A member is then stale only after twice that long, and none is due.
	SlowPeriod time.Duration
	// ObservedSince is when the current unbroken observation began. It is zero while there is none,
	// and the counts are then those of the last scan that succeeded.
	ObservedSince time.Time
	// Err is why observation is broken.
	Err error
	// UnseenSignals has the index of each signal that no member has, under RequireSignals.
	UnseenSignals []int
}

// keeps reports whether an open breaker or a slow fleet keeps a stale member from being due, for however long it lasts.
func (c *Census) keeps(m *member) bool { return c.SlowPeriod > 0 || (c.BreakerOpen && !m.Approved) }

// Counts counts a fleet's members.
type Counts struct {
	Members, Healthy, Pending, Stale, Exempt, Unreadable, Marked int
	// Limit is MaxStale as a count.
	Limit int
}

// Scan checks the fleet and judges every member. The scanner calls it at each interval.
func (f *Fleet[K]) Scan(ctx context.Context) (Census, error) {
	f.mu.Lock()
	interruptions := f.interruptions
	f.mu.Unlock()
	if f.config.Check != nil {
		if err := f.config.Check(ctx); err != nil {
			f.Distrust(err)
			return Census{}, err
		}
	}

	maxGap := f.scanner.maxGap()
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.closed:
		return Census{}, errFleetClosed
	case f.interruptions != interruptions:
		return Census{}, errInterrupted
	}
	now := f.scanner.now()
	// A long gap means that this process was frozen or starved, and saw nothing meanwhile.
	resumed := !f.observing || now > f.lastScan.add(maxGap)
	if resumed {
		f.beginObserving(now)
	}
	f.lastScan = now

	census := Census{ObservedSince: f.scanner.epoch.Add(time.Duration(f.since)), UnseenSignals: f.unseenSignals()}
	resumed = resumed || len(f.census.UnseenSignals) > 0
	if len(census.UnseenSignals) > 0 {
		for _, m := range f.members {
			census.count(Verdict{Marked: m.Marked})
		}
	} else {
		f.judgeAll(&census, now, resumed)
	}
	f.setCensus(census)
	return census, nil
}

func (f *Fleet[K]) beginObserving(now instant) {
	f.observing, f.since = true, now
	if f.everObserved {
		return
	}
	f.everObserved, f.breaker.recoveredAt, f.breaker.nearOutageAt = true, never, never
	if pretend := f.scanner.config.ObservedSince; !pretend.IsZero() {
		f.since = f.scanner.instant(pretend)
		for _, m := range f.members {
			m.firstSeen, m.markSeen = f.since, f.since
		}
	}
}

func (f *Fleet[K]) unseenSignals() []int {
	if !f.config.RequireSignals {
		return nil
	}
	var seen []bool
	missing := 0
	for _, m := range f.members {
		for i, signal := range m.Signals {
			if i == len(seen) {
				seen, missing = append(seen, false), missing+1
			}
			if !signal.Missing && !seen[i] {
				seen[i], missing = true, missing-1
			}
		}
		if len(seen) > 0 && missing == 0 {
			return nil
		}
	}
	var unseen []int
	for i := range seen {
		if !seen[i] {
			unseen = append(unseen, i)
		}
	}
	return unseen
}

// judgeAll needs two loops, since whether a stale member is due depends on all the others.
func (f *Fleet[K]) judgeAll(census *Census, now instant, resumed bool) {
	type candidate struct {
		key     K
		member  *member
		verdict Verdict
	}
	stale := make([]candidate, 0, f.census.Stale)
	heard := make([]instant, 0, len(f.members))
	late := 0
	var paces paceCount
	for key, m := range f.members {
		v := m.judge(now, f.since, f.census.SlowPeriod)
		census.count(v)
		if v.Health == Stale || v.Health == Healthy {
			at, _ := m.heard(now)
			heard = append(heard, at)
			if v.Health == Stale || now.add(m.StaleAfter/2) >= m.staleAt {
				late++
			}
			if f.config.RequirePace {
				paces.add(m, now)
			}
		}
		if resumed && needsAttention(v) {
			// A reconciler that asked while observation was broken got Unjudged, and must ask again.
			f.scanner.config.Members.Publish(key)
		}
		if v.Health == Stale {
			stale = append(stale, candidate{key, m, v})
		} else {
			f.setVerdict(key, m, v, now)
		}
	}

	allowance := f.breaker.update(census, late, f.config.MaxStale, now)
	census.SlowPeriod = paces.slowPeriod(census.Limit, f.census.SlowPeriod)
	horizon := never
	for i := range stale {
		s := &stale[i]
		s.verdict.Due = !census.keeps(s.member) && !paces.inDoubt() && f.breaker.waitedEnough(s.member, now)
		if s.verdict.Due {
			horizon = max(horizon, f.breaker.recoveryEnd(s.member))
		}
	}
	quorum := quorumTime(heard, allowance, horizon)
	for _, s := range stale {
		s.member.inOutage = s.member.inOutage || census.BreakerOpen
		s.verdict.Due = s.verdict.Due && (s.member.Approved || f.breaker.recoveryEnd(s.member) <= quorum)
		f.setVerdict(s.key, s.member, s.verdict, now)
		if f.census.keeps(s.member) && !census.keeps(s.member) {
			// DueIn is known again. A subscriber to Fleets may never see that it was not, since events merge.
			f.scanner.config.Members.Publish(s.key)
		}
	}
}

func (c *Counts) count(v Verdict) {
	c.Members++
	if v.Marked {
		c.Marked++
	}
	switch v.Health {
	case Healthy:
		c.Healthy++
	case Pending:
		c.Pending++
	case Stale:
		c.Stale++
	case Exempt:
		c.Exempt++
	case Unreadable:
		c.Unreadable++
	}
}
