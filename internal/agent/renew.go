package agent

import (
	"context"
	"time"
)

const (
	// tokenLifetime is about how long a machine can be cut off and still come back. Revoking the
	// account ends a token sooner.
	tokenLifetime = 7 * 24 * time.Hour
	maxRenewalGap = 12 * time.Hour
)

// renew starts at once, since the first token is short-lived and may be readable in the instance's user data.
func (a *Agent) renew(ctx context.Context) {
	retry := newBackoff(30 * time.Second)
	failures := failureLog{log: a.log, failing: "Cannot renew the token; retrying", restored: "Token renewal works again"}
	for wait := time.Duration(0); sleep(ctx, wait); {
		attempt, cancel := context.WithTimeout(ctx, maxRequestTime)
		token, lifetime, err := a.api.newToken(attempt, tokenLifetime)
		cancel()
		if ctx.Err() != nil && err != nil {
			return
		}
		if failures.record(err); err != nil {
			wait = retry.NextBackOff()
			continue
		}
		retry.Reset()
		wait = jitter(min(max(lifetime/3, time.Minute), maxRenewalGap))
		if err := a.credential.replace(token); err != nil {
			a.log.Warn("Cannot save the new token, so a restart will depend on the old one", "file", a.credential.path, "error", err)
		}
		a.log.Info("Renewed the token", "lifetime", lifetime.Round(time.Minute))
	}
}
