package watchers_test

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/watchers"
)

const grace = 20 * time.Second

var errUnreachable = errors.New("unreachable")

func TestASilentMemberIsMarkedThenDue(t *testing.T) {
	p := runningPool(t, poolConfig{size: 5, grace: grace})
	p.silence(0)
	p.run(staleAfter - time.Second)
	require.Equal(t, watchers.Healthy, p.Verdict(0).Health)
	p.run(time.Second)
	require.Equal(t, watchers.Verdict{UID: "0", Health: watchers.Stale, Cause: watchers.Silent, Marked: true}, p.Verdict(0))
	p.scan()
	require.Equal(t, watchers.Counts{Members: 5, Healthy: 4, Stale: 1, Marked: 1, Limit: 2}, p.Census().Counts)
	p.deletesAfter(grace, 0)
}

func TestGraceRunsFromTheMark(t *testing.T) {
	p := runningPool(t, poolConfig{size: 5, grace: grace})
	p.silence(0)
	p.reap = false
	p.run(time.Hour)
	p.edit(0, func(h *watchers.Heartbeat) { h.Marked = false })
	require.False(t, p.Verdict(0).Due)
	p.reap = true
	p.scan()
	p.deletesAfter(grace, 0)
}

func TestALastMomentHeartbeatCountsBeforeTheNextScan(t *testing.T) {
	p := runningPool(t, poolConfig{size: 5, grace: grace})
	p.reap = false
	p.silence(0)
	p.run(staleAfter + grace)
	p.Report(0, *p.members[0])
	require.True(t, p.Verdict(0).Due, "the same value again is no heartbeat")
	p.show(0, watchers.Signal{Beat: 7})
	require.Equal(t, watchers.Verdict{UID: "0", Health: watchers.Healthy, Marked: true}, p.Verdict(0))
}

func TestAnAgentsClockDoesNotMatter(t *testing.T) {
	p := runningPool(t, poolConfig{size: 5, grace: grace})
	p.show(0, watchers.Signal{Beat: math.MaxInt64})
	for i := range int64(10) {
		p.show(1, watchers.Signal{Beat: -1 - i})
		p.run(staleAfter / 3)
		require.Equal(t, watchers.Healthy, p.Verdict(1).Health, "a clock that runs backwards still ticks")
	}
	require.Equal(t, []int{0}, p.deleted, "a timestamp in the future keeps nothing alive")
}

func TestEveryBreakInObservationCostsAFullWindow(t *testing.T) {
	config := poolConfig{size: 5, grace: grace}
	for name, disrupt := range map[string]func(*pool){
		"restart":      func(p *pool) { p.restart(config) },
		"broken watch": func(p *pool) { p.Distrust(errUnreachable) },
		"frozen":       func(p *pool) { p.clock.Step(time.Hour) },
		"failed check": func(p *pool) {
			p.outage = errUnreachable
			p.run(3 * staleAfter)
			require.ErrorIs(p.t, p.Census().Err, errUnreachable)
			require.Zero(p.t, p.Census().ObservedSince)
			p.outage = nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := runningPool(t, config)
			p.reap = false
			p.silence(0)
			p.run(staleAfter + grace)
			require.True(t, p.Verdict(0).Due)

			disrupt(p)
			require.Equal(t, watchers.Verdict{UID: "0", Marked: true}, p.Verdict(0))
			p.reap = true
			p.scan()
			require.True(t, p.Census().ObservedSince.Equal(p.clock.Now()))
			require.Equal(t, watchers.Verdict{UID: "0", Health: watchers.Stale, Cause: watchers.StillMarked, Marked: true}, p.Verdict(0))
			p.deletesAfter(staleAfter+grace, 0)
		})
	}
}

func TestABreakDuringTheCheckSpoilsTheScan(t *testing.T) {
	scanner, err := watchers.NewHeartbeatScanner(watchers.HeartbeatConfig[int]{Name: "pool", Members: newPool(t, poolConfig{}).topic})
	require.NoError(t, err)
	var fleet *watchers.Fleet[int]
	fleet = scanner.Watch("pool", watchers.FleetConfig{Check: func(context.Context) error {
		fleet.Distrust(errUnreachable)
		return nil
	}})
	_, err = fleet.Scan(t.Context())
	require.ErrorContains(t, err, "interrupted")
	require.Zero(t, fleet.Census().ObservedSince)
}

func TestObservedSinceBackdatesOnlyTheFirstWindow(t *testing.T) {
	p := newPool(t, poolConfig{size: 1, grace: grace, observedFor: time.Hour})
	p.reap = false
	p.edit(0, func(h *watchers.Heartbeat) { h.Marked = true })
	p.scan()
	require.True(t, p.Census().ObservedSince.Equal(p.clock.Now().Add(-time.Hour)))
	require.True(t, p.Verdict(0).Due)
	p.Distrust(errUnreachable)
	p.scan()
	require.False(t, p.Verdict(0).Due)
}

func TestAMemberThatNeverReportedGetsItsFirstTimeout(t *testing.T) {
	p := newPool(t, poolConfig{size: 5, grace: grace})
	p.Remove(0)
	p.show(0, watchers.Signal{Missing: true})
	p.scan()
	p.run(firstTimeout - time.Second)
	require.Equal(t, watchers.Pending, p.Verdict(0).Health)
	p.run(time.Second)
	require.Equal(t, watchers.NeverReported, p.Verdict(0).Cause)

	p.edit(0, func(h *watchers.Heartbeat) { h.FirstTimeout += time.Minute })
	require.Equal(t, watchers.Pending, p.Verdict(0).Health, "a longer timeout takes the mark back")
	p.deletesAfter(time.Minute+grace, 0)
}

func TestEverySignalMustBeHealthy(t *testing.T) {
	type signals = []watchers.Signal
	for name, c := range map[string]struct {
		at    func(second int64) signals
		after time.Duration
		cause watchers.Cause
		words string
	}{
		"missing": {func(s int64) signals { return signals{{Beat: s}, {Missing: true}} }, 0, watchers.Missing, "B is missing"},
		"stopped": {func(s int64) signals { return signals{{Beat: s}, {Beat: 1}} }, staleAfter, watchers.Silent, "the heartbeat in B has stopped"},
		"failing while it beats": {
			func(s int64) signals { return signals{{Beat: s}, {Beat: s, Failing: true}} }, staleAfter, watchers.Failing, "B has stayed unhealthy",
		},
		"failing with no heartbeat": {func(int64) signals { return signals{{}, {Failing: true}} }, staleAfter, watchers.Failing, "B has stayed unhealthy"},
	} {
		t.Run(name, func(t *testing.T) {
			p := runningPool(t, poolConfig{size: 5, grace: grace})
			p.show(0, watchers.Signal{}, watchers.Signal{})
			p.run(2 * staleAfter)
			for second := range int64(c.after / time.Second) {
				p.show(0, c.at(second+1)...)
				require.Equal(t, watchers.Healthy, p.Verdict(0).Health)
				p.run(time.Second)
			}
			p.show(0, c.at(1000)...)
			v := p.Verdict(0)
			require.Equal(t, watchers.Stale, v.Health)
			require.Equal(t, c.cause, v.Cause)
			require.Equal(t, c.words, v.Explain([]string{"A", "B"}[v.Signal]))
		})
	}
}

func TestAStatusChangeWithoutABeatDoesNotRestartTheClock(t *testing.T) {
	p := runningPool(t, poolConfig{size: 5, grace: grace})
	p.show(0, watchers.Signal{Beat: 5})
	p.run(staleAfter / 2)
	p.show(0, watchers.Signal{Beat: 5, Failing: true})
	p.deletesAfter(staleAfter/2+grace, 0)
}

func TestASignalThatNoMemberHasIsATypo(t *testing.T) {
	p := newPool(t, poolConfig{size: 3, maxStale: "100%", requireSignals: true})
	for i := range 3 {
		p.show(i, watchers.Signal{Beat: 1}, watchers.Signal{Missing: true})
	}
	p.run(2 * firstTimeout)
	require.Equal(t, []int{1}, p.Census().UnseenSignals)
	require.Equal(t, watchers.Counts{Members: 3}, p.Census().Counts)
	require.Equal(t, watchers.Unjudged, p.Verdict(0).Health)

	p.revive(1, 2)
	p.run(2 * staleAfter)
	require.Empty(t, p.Census().UnseenSignals)
	require.Equal(t, []int{0}, p.deleted)
}

func TestAReplacementInheritsNothing(t *testing.T) {
	p := runningPool(t, poolConfig{size: 5, grace: grace})
	p.reap = false
	p.silence(0)
	p.run(staleAfter + grace)
	require.True(t, p.Verdict(0).Due)
	p.edit(0, func(h *watchers.Heartbeat) { h.UID = "restored with its mark" })
	require.False(t, p.Verdict(0).Due)
	p.reap = true
	p.deletesAfter(staleAfter+grace, 0)
}

func TestSomeMembersAreNeverDue(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*watchers.Heartbeat)
		want   watchers.Health
	}{
		"exempt":             {func(h *watchers.Heartbeat) { h.Exempt = true }, watchers.Exempt},
		"unreadable":         {func(h *watchers.Heartbeat) { h.Err = errUnreachable }, watchers.Unreadable},
		"no StaleAfter":      {func(h *watchers.Heartbeat) { h.StaleAfter = 0 }, watchers.Unreadable},
		"endless StaleAfter": {func(h *watchers.Heartbeat) { h.StaleAfter = math.MaxInt64 }, watchers.Healthy},
		"endless Grace":      {func(h *watchers.Heartbeat) { h.Grace = math.MaxInt64 }, watchers.Stale},
	} {
		t.Run(name, func(t *testing.T) {
			p := runningPool(t, poolConfig{size: 1})
			p.silence(0)
			p.edit(0, c.change)
			p.run(2 * firstTimeout)
			require.Empty(t, p.deleted)
			require.Equal(t, c.want, p.Verdict(0).Health)
		})
	}
}

func TestAClosedFleetJudgesNothing(t *testing.T) {
	p := runningPool(t, poolConfig{size: 1})
	p.Close()
	p.Report(0, *p.members[0])
	_, err := p.Scan(t.Context())
	require.ErrorContains(t, err, "closed")
	require.Zero(t, p.Verdict(0))
}
