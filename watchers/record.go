package watchers

// record stores a probe's outcome, publishes t if that is a change, and returns the resulting observation.
func (r *run[K, T, V]) record(t *target[K, T, V], out outcome[V]) Observation[V] {
	if !out.cancelled {
		r.series.duration.Observe(r.config.Clock.Since(out.began).Seconds())
		if out.err != nil {
			r.series.errors.Inc()
		}
	}
	before, after, stored := r.store(t, out)
	if !stored {
		return after
	}
	switch {
	case after.Err != nil && before.Err == nil:
		r.log.Info("Target became unknown", "target", t.id.key, "last", after.Last.String(), "error", after.Err.Error())
	case after.Err == nil && before.Err != nil:
		r.log.Info("Target is known again", "target", t.id.key, "state", after.State.String())
	default:
		// Checked first, so that an ordinary poll does not allocate the arguments.
		if debug := r.log.V(1); debug.Enabled() {
			debug.Info("Polled target", "target", t.id.key, "state", after.State.String(), "error", after.Err)
		}
	}
	return after
}

func (r *run[K, T, V]) store(t *target[K, T, V], out outcome[V]) (before, after Observation[V], stored bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before = t.observation
	if out.number < t.recorded && !out.cancelled {
		return before, before, false
	}
	after = before.after(out, r.config.Clock.Now())
	if out.cancelled || t.dropped {
		return before, after, false
	}

	first := t.recorded == 0
	t.observation, t.recorded = after, out.number
	if out.err != nil {
		t.backOff(out.began, r.tuning)
	} else {
		t.resetBackoff()
	}
	if after.State != before.State {
		r.series.targets[before.State].Dec()
		r.series.targets[after.State].Inc()
	}
	if first || r.changed(before, after) {
		r.config.Topic.Publish(t.value)
	}
	return before, after, true
}

func (r *run[K, T, V]) changed(before, after Observation[V]) bool {
	if before.State != after.State {
		return true
	}
	if after.State == Unknown || r.config.Equal == nil {
		return false
	}
	// A panic is logged and counts as a change: an extra event does no harm.
	equal := false
	_ = recovering(r.ctx, "Equal", func() error {
		equal = r.config.Equal(before.Value, after.Value)
		return nil
	})
	return !equal
}
