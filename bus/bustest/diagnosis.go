package bustest

import (
	"fmt"
	"slices"
	"strings"
)

// diagnosis says what Inject was waiting for, and what became of the event at each subscriber.
func (in *injection[R]) diagnosis() string {
	in.observed.mu.Lock()
	defer in.observed.mu.Unlock()
	var awaited []*waiter[R]
	var causes []string
	for _, c := range in.observed.controllers {
		if !isClosed(c.synced) {
			causes = append(causes, fmt.Sprintf("controller %q has not started, or its watches have not synced", c.name))
		}
	}
	mapped := false
	for _, r := range in.routes() {
		names := `"` + strings.Join(r.sources, `" or "`) + `"`
		switch {
		case r.foreign:
			causes = append(causes, fmt.Sprintf("source %s belongs to a controller with another reconciler", names))
			continue
		case r.queue == nil:
			causes = append(causes, fmt.Sprintf("source %s was not started", names))
		case r.handling:
			causes = append(causes, fmt.Sprintf("the handler of source %s has not returned", names))
		case r.empty():
			causes = append(causes, fmt.Sprintf("the handler of source %s enqueued nothing for this event", names))
		}
		if !slices.Contains(r.waiters, in.key) {
			awaited = appendNew(awaited, r.waiters...)
			mapped = mapped || r.own && len(r.waiters) > 0
		}
	}
	if in.key != nil && !mapped {
		awaited = append(awaited, in.key)
	}
	if len(in.deliveries)+len(in.unfollowed) == 0 {
		causes = append(causes, "the topic has no subscriber")
	}
	return strings.Join(slices.Concat(unfinished(awaited), causes, in.unfollowed), "; ")
}

// unfinished describes a reconcile that is stuck, since it may hold up the others, or else those that never began.
func unfinished[R comparable](waiters []*waiter[R]) []string {
	var missing []string
	for _, w := range waiters {
		if !w.began {
			missing = append(missing, fmt.Sprint(w.request))
		} else if !w.ended {
			return []string{fmt.Sprintf("the reconcile of %v began but has not returned after %s", w.request, timeout)}
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("no reconcile of %s began within %s: check that the manager is started, that the controller "+
		"watches this topic, and that it was given the observed reconciler", strings.Join(missing, " or "), timeout)}
}
