package agent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

const (
	// minGap is the least time between two calls, however fast conditions change.
	minGap         = 50 * time.Millisecond
	maxInterval    = 10 * time.Second
	minRequestTime = 2 * time.Second
	maxRequestTime = 10 * time.Second
	maxTries       = 3
	// firstInterval paces retries until the Machine's staleAfter is known.
	firstInterval = 2 * time.Second
	// revokedAfter is how long a drained agent is refused before it takes its account to be deleted.
	revokedAfter = 10 * time.Second
)

// reporter is the one goroutine that reads and writes the Machine.
type reporter struct {
	*Agent
	resumed      bool
	version      string // of the Machine as last read
	interval     time.Duration
	due          time.Time // of the next heartbeat
	refusedSince time.Time
}

// report sends heartbeats, and between them looks for termination, until ctx ends or the Machine is gone.
func (a *Agent) report(ctx context.Context) error {
	r := reporter{Agent: a, interval: firstInterval}
	retry := newBackoff(r.interval)
	failures := failureLog{log: a.log, failing: "Cannot report to the API server; retrying", restored: "Reporting to the API server again"}
	for ctx.Err() == nil {
		err := r.callAPI(ctx)
		if ctx.Err() != nil {
			break
		}
		if err = r.checkRevoked(err); errors.Is(err, ErrGone) {
			return err
		}
		if failures.record(err); err != nil {
			r.due = time.Time{}
			retry.MaxInterval = r.interval / 2
			sleep(ctx, max(min(retry.NextBackOff(), r.interval), minGap))
			continue
		}
		retry.Reset()
		r.wait(ctx)
	}
	return nil //nolint:nilerr // being stopped is no failure, whatever call it cut short
}

// callAPI sends a heartbeat if one is due, and otherwise polls the Machine. Its first call only reads.
func (r *reporter) callAPI(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, min(max(r.interval, minRequestTime), maxRequestTime))
	defer cancel()
	if !r.resumed {
		m, err := r.api.get(ctx)
		if err != nil {
			return err
		}
		r.conditions.resume(m.Status.Conditions, m.Metadata.DeletionTimestamp != "")
		r.resumed = true
		r.observe(m)
		return nil
	}

	var m *machine
	var err error
	began := time.Now()
	beat := !began.Before(r.due)
	if beat {
		m, err = r.beat(ctx)
	} else {
		m, err = r.api.getCached(ctx)
	}
	if errors.Is(err, ErrGone) {
		return err
	} else if err != nil {
		// A deleted or replaced Machine causes one of these errors. So do other things, and a live read tells which.
		switch code := codeOf(err); {
		case code == http.StatusNotFound, code == http.StatusForbidden,
			code == http.StatusUnprocessableEntity, errors.Is(err, errOtherUID):
			if m, check := r.api.get(ctx); errors.Is(check, ErrGone) {
				return check
			} else if check == nil {
				r.observe(m)
			}
		}
		return err
	}
	r.observe(m)
	if next := began.Add(jitter(r.interval)); beat || time.Until(r.due) > r.interval {
		r.due = next
	}
	return nil
}

// beat tries again at once after a conflict, which any other write since our last read causes.
func (r *reporter) beat(ctx context.Context) (*machine, error) {
	for try := 1; ; try++ {
		m, err := r.api.apply(ctx, r.version, r.conditions.stamp())
		if codeOf(err) != http.StatusConflict || try == maxTries {
			return m, err
		}
		if m, err = r.api.get(ctx); err != nil {
			return nil, err
		}
		r.observe(m)
	}
}

func (r *reporter) observe(m *machine) {
	r.version = m.Metadata.ResourceVersion
	r.interval = maxInterval
	if staleAfter, err := duration.Parse(m.Spec.Health.StaleAfter); err == nil && staleAfter > 0 {
		r.interval = min(max(staleAfter/6, 2*minGap), maxInterval)
	}
	if m.Metadata.DeletionTimestamp != "" {
		r.termination.begin(deadlineOf(m))
	}
}

// checkRevoked turns a lasting 401 or 403 into ErrGone, since the account and its Role are deleted with the
// Machine. A cluster in trouble gives the same answers, so only an agent that has drained may conclude this.
func (r *reporter) checkRevoked(err error) error {
	code := codeOf(err)
	if code == http.StatusUnauthorized && r.credential.reload() {
		r.log.Info("Found a new token in the credential file")
	}
	switch {
	case code != http.StatusUnauthorized && code != http.StatusForbidden || r.conditions.status(agentapi.ConditionAgentDrained) != statusTrue:
		r.refusedSince = time.Time{}
	case r.refusedSince.IsZero():
		r.refusedSince = time.Now()
	case time.Since(r.refusedSince) >= revokedAfter:
		return fmt.Errorf("%w: its termination is over and the credential is revoked", ErrGone)
	}
	if !r.refusedSince.IsZero() {
		return fmt.Errorf("refused after the drain, as is usual once the Machine is gone; stopping if this lasts %s: %w", revokedAfter, err)
	}
	if code == http.StatusUnauthorized {
		return fmt.Errorf("the token has expired or was revoked; put a new credential in %s: %w", r.credential.path, err)
	}
	return err
}

// wait blocks until the next heartbeat or poll is due, or a condition changes.
func (r *reporter) wait(ctx context.Context) {
	next := time.After(min(time.Until(r.due), jitter(r.config.PollInterval)))
	sleep(ctx, minGap)
	select {
	case <-ctx.Done():
	case <-next:
	case <-r.conditions.changed:
		r.due = time.Time{}
	}
}

// jitter shortens d by up to a fifth. It never lengthens it, so d stays an upper bound.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/5+1) }

// newBackoff never gives up. Its waits vary by half either way, so they reach 1.5 times limit.
func newBackoff(limit time.Duration) *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(200*time.Millisecond),
		backoff.WithMaxInterval(limit), backoff.WithMaxElapsedTime(0))
}
