package webhook

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

// judge returns why the eviction is refused, or "".
func (e *Eviction) judge(ctx context.Context, r review) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	if ours, err := e.cache.Concerns(ctx, r.pod); err != nil || !ours {
		return "", err
	}
	facts, verdict := e.recall(ctx, r)
	if release, timeout := e.admit(ctx, r.pod.Namespace, verdict.Held, facts.Now); release != nil {
		defer release()
		live, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if refusal, err := e.judgeLive(live, r); err == nil || !verdict.Held {
			return refusal, err
		}
	} else if !verdict.Held {
		return tooBusy(r.pod), nil
	}
	e.recordLater(r, facts)
	return refusal(r, facts, verdict), nil
}

// recall judges from the caches and the last poll. A pod that they do not show as held gets the zero Verdict.
func (e *Eviction) recall(ctx context.Context, r review) (hold.Facts, hold.Verdict) {
	pod, _ := e.cache.EnrolledPod(ctx, r.pod)
	if !r.means(pod) {
		return hold.Facts{}, hold.Verdict{}
	}
	facts, err := e.cache.Facts(ctx, pod, e.probes.last, e.clock.Now())
	if err != nil {
		return facts, hold.Verdict{}
	}
	return facts, remembered(facts)
}

func (e *Eviction) judgeLive(ctx context.Context, r review) (string, error) {
	pod, err := e.pod(ctx, r.pod)
	if err != nil || !r.means(pod) || pod.DeletionTimestamp != nil {
		return "", err // If it is for an earlier pod of this name, the API server will say so.
	}
	probing, stop := context.WithTimeout(ctx, probeTimeout)
	defer stop()
	facts, err := e.cache.Facts(probing, pod, e.probes.fresh, e.clock.Now())
	if err != nil {
		return "", err
	}
	verdict := hold.Decide(facts)
	if r.startsDeadline() {
		// The attempt is recorded after the hold has ended too: something else may block the eviction, and the
		// deadline must not start over.
		if started, err := e.record(ctx, facts, verdict.Held, r.user); err != nil && verdict.Held {
			e.recordLater(r, facts)
		} else if started != nil {
			verdict.Drain = started
		}
	}
	if verdict.Held {
		return refusal(r, facts, verdict), nil
	}
	if missedTurn(facts, verdict, e.cache.Settings().Get().Watchers.TTY) {
		return tooSlow(r.pod), nil
	}
	// The API server looks at budgets next, and answers 500 if it finds ours beside a team's own.
	remains, err := e.cache.HasLiveBudget(ctx, pod)
	if remains || (err != nil && facts.HasBudget) {
		return holdEnding(r.pod, verdict), nil
	}
	if !r.dryRun && !facts.OptedOut && someoneThere(verdict) && !e.budgetRefuses(ctx, facts) {
		e.sayFarewell(ctx, facts, "", r.user)
	}
	return "", err
}

// missedTurn reports whether a pod might be let go only because the rate kept its tracker from being asked.
// Under a low rate the last poll is old, and someone may have logged in since.
func missedTurn(f hold.Facts, v hold.Verdict, tty settings.Watcher) bool {
	if tty.Rate == 0 || !errors.Is(f.Seen.Err, errGaveUp) {
		return false
	}
	// With a timeout as long as our wait, a hung tracker looks the same, and holds.unknownTimeout must still end that.
	// The verdict alone would not say so on a standby, where each failure seems to be the first.
	if tty.Timeout >= probeTimeout && !v.UnknownSince.IsZero() && f.Now.Sub(v.UnknownSince) >= f.Options.UnknownTimeout {
		return false
	}
	return v.Unsure || v.Reason == hold.ReasonUnknownTimeout
}

// pod reads a pod live, so that a release or a restarted container counts at once, and from the cache
// only if the API server fails.
func (e *Eviction) pod(ctx context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	bounded, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	pod, err := e.cache.LivePod(bounded, key)
	if err != nil {
		if cached, _ := e.cache.EnrolledPod(ctx, key); cached != nil {
			return cached, nil
		}
	}
	return pod, err
}

func refusal(r review, f hold.Facts, v hold.Verdict) string {
	var ends string
	switch {
	case v.Drain != nil:
		ends = fmt.Sprintf("The hold ends when the work does, or at the drain deadline, %s.", hold.Timestamp(v.Drain.Deadline))
	case r.startsDeadline():
		ends = fmt.Sprintf("The hold ends when the work does, or at the drain deadline, in %s.", f.Options.DrainDeadline)
	default:
		ends = fmt.Sprintf("A real drain would end the hold after %s.", f.Options.DrainDeadline)
	}
	return fmt.Sprintf("pod %s is held, %s. %s To override: %s", r.pod, v.Message, ends, releaseCommand(f.Pod))
}
