package watchers

import (
	"time"

	"github.com/go-logr/logr"
)

// record stores an answer about t, publishes t if that is a change, and returns the resulting observation. If
// logged is set, a change to or from Unknown is logged.
func (p *Poller[K, T, V]) record(t *target[K, T, V], answer Observation[V], number uint64, now time.Time, logged bool) Observation[V] {
	before, first := t.observation(), t.recorded == 0
	after := before.after(answer, now)
	var previousError string
	if t.failure != nil {
		previousError = t.failure.text
	}
	p.store(t, after, number)
	if failed := after.Err != nil; logged && failed != (before.Err != nil) || p.debugging() {
		p.logRecord(t, before, after, logged)
	}

	var change string
	switch f := t.failure; {
	case first:
		change = "it is the first observation"
	case after.State != before.State:
		change = "its state has changed"
	case f == nil && !p.equal(t.published, t.latest):
		change = "its value has changed"
	case f != nil && f.isNews(previousError):
		change, f.quiet = "its error has changed", quietFailures
	default:
		return after
	}
	if t.published = t.latest; t.failure != nil {
		t.failure.published = t.failure.text
	}
	p.publish(t, change)
	return after
}

// store makes o the observation of t.
func (p *Poller[K, T, V]) store(t *target[K, T, V], o Observation[V], number uint64) {
	if o.State != t.state() {
		p.count(t.state(), -1)
		p.count(o.State, 1)
	}
	t.last, t.latest, t.since, t.at = o.Last, o.Value, o.Since, o.At.Sub(o.Since)
	t.recorded, t.job.failing = number, o.Err != nil
	if o.Err == nil {
		t.failure = nil
		return
	}
	if t.failure == nil {
		t.failure = &failure{}
	}
	f := t.failure
	f.err, f.text, f.quiet = o.Err, o.Err.Error(), max(f.quiet-1, 0)
}

// equal logs a panic and takes it for a change, since an extra event does no harm.
func (p *Poller[K, T, V]) equal(published, latest V) (equal bool) {
	if p.config.Equal == nil {
		return true
	}
	_ = recovering(p.logContext(), "Equal", func() error {
		equal = p.config.Equal(published, latest)
		return nil
	})
	return equal
}

func (p *Poller[K, T, V]) publish(t *target[K, T, V], because string) {
	p.config.Topic.Publish(t.value)
	if p.debugging() {
		key, state := p.config.Topic.Key(t.value), t.state()
		p.log(func(log logr.Logger) {
			log.V(1).Info("Published target", "target", key, "because", because, "state", state.String())
		})
	}
}

func (p *Poller[K, T, V]) logRecord(t *target[K, T, V], before, after Observation[V], atInfo bool) {
	key := p.config.Topic.Key(t.value)
	p.log(func(log logr.Logger) {
		switch {
		case atInfo && after.Err != nil && before.Err == nil:
			log.Info("Target became unknown", "target", key, "last", after.Last.String(), "error", after.Err.Error())
		case atInfo && after.Err == nil && before.Err != nil:
			log.Info("Target is known again", "target", key, "state", after.State.String())
		default:
			log.V(1).Info("Polled target", "target", key, "state", after.State.String(), "error", after.Err)
		}
	})
}

// count changes the gauge of the targets in a state.
func (p *Poller[K, T, V]) count(state State, change float64) {
	if p.run != nil {
		p.run.series.targets[state].Add(change)
	}
}
