package watchers

import (
	"container/list"
	"context"
	"errors"
	"math"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
)

const (
	// maxPause keeps one absurd Retry-After header from stopping a poller for good.
	maxPause = 24 * time.Hour
	// maxStreak is how many turns in a row Refresh and PollNow may take while other probes wait.
	maxStreak = 4
	// promptRetries is how many refusals in a row are retried straight after their pause. One target that is always
	// refused must back off, or it would keep the whole poller paused.
	promptRetries = 3
	// callsPerSlot is how many calls must end after a pause for one more to run at once.
	callsPerSlot = 8
)

// RetryAfter returns err, marked with how long the outside system has asked to be left alone. When Probe,
// ProbeGroup or List returns it, wrapped or not, the poller calls none of them for d, or for a day if d is longer.
// The targets of that call are Unknown, and other observations stay as they are. After the pause, calls begin one
// at a time and then speed up. The refused targets are among the first, unless they keep failing even then.
//
// If d is not positive, the result is an ordinary error. err may be nil.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = errors.New("asked to retry later")
	}
	return &retryAfterError{error: err, pause: min(d, maxPause)}
}

type retryAfterError struct {
	error
	pause time.Duration
}

func (e *retryAfterError) Unwrap() error { return e.error }

// turns says when the next call may begin.
type turns struct {
	limiter     *rate.Limiter // nil if there is no Rate
	pausedUntil time.Time
	sincePause  int       // calls that have ended since then
	callers     list.List // of a chan struct{} for each Refresh that waits, which is closed at its turn
	streak      int       // turns in a row that went to Refresh and PollNow
	collecting  bool      // a sweep is still adding targets to their groups, so no job may start
}

func (p *turns) tune(tuning Tuning, now time.Time) {
	switch {
	case tuning.Rate == 0:
		p.limiter = nil
	case p.limiter == nil:
		p.limiter = rate.NewLimiter(rate.Limit(tuning.Rate), tuning.Burst)
	default: // The limiter is kept, or each reload of the settings would allow another burst.
		p.limiter.SetLimitAt(now, rate.Limit(tuning.Rate))
		p.limiter.SetBurstAt(now, tuning.Burst)
	}
}

// wait returns how long it is at least until the next turn, or zero.
func (p *turns) wait(now time.Time) time.Duration {
	if now.Before(p.pausedUntil) {
		return p.pausedUntil.Sub(now)
	}
	if p.limiter == nil {
		return 0
	}
	seconds := max(0, 1-p.limiter.TokensAt(now)) / float64(p.limiter.Limit())
	return time.Duration(math.Ceil(min(seconds, maxPause.Seconds()) * float64(time.Second)))
}

// slots returns the size of the pools. It starts at one after a pause, or most of a sweep would be refused at once,
// and the same targets every time.
func (p *turns) slots(concurrency int) int {
	if p.pausedUntil.IsZero() {
		return concurrency
	}
	return min(concurrency, 1+p.sincePause/callsPerSlot)
}

// take uses up the turn that wait has just found free.
func (p *turns) take(now time.Time, ahead bool) {
	if p.limiter != nil {
		p.limiter.ReserveN(now, 1)
	}
	if p.streak++; !ahead {
		p.streak = 0
	}
}

// obey pauses the poller if err asks for that, and reports whether it does.
func (p *Poller[K, T, V]) obey(err error, now time.Time) bool {
	if err == nil {
		return false
	}
	asked, ok := errors.AsType[*retryAfterError](err)
	if !ok || asked.pause <= 0 {
		return false
	}
	if !now.Before(p.turns.pausedUntil) {
		p.log(func(log logr.Logger) {
			log.Info("Pausing all probes", "for", asked.pause.String(), "error", err.Error())
		})
	}
	if until := now.Add(asked.pause); until.After(p.turns.pausedUntil) {
		p.turns.pausedUntil, p.turns.sincePause = until, 0
	}
	return true
}

// awaitResume takes the lock, and waits until the poller is not paused or ctx has ended.
func (p *Poller[K, T, V]) awaitResume(ctx context.Context) {
	for {
		p.mu.RLock()
		until := p.turns.pausedUntil
		p.mu.RUnlock()
		if !p.config.Clock.Now().Before(until) || !sleepUntil(p.config.Clock, until, ctx.Done()) {
			return
		}
	}
}

// awaitTurn takes the lock, and waits until the caller has a turn or ctx has ended.
func (p *Poller[K, T, V]) awaitTurn(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	turn := make(chan struct{})
	p.mu.Lock()
	place := p.turns.callers.PushBack(turn)
	p.dispatch()
	p.unlock()
	select {
	case <-turn:
	case <-ctx.Done():
		p.mu.Lock()
		defer p.unlock()
		p.turns.callers.Remove(place)
		p.dispatch()
	}
}
