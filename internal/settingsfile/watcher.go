package settingsfile

import "time"

// Watcher tunes one poller. It converts to and from watchers.Tuning, so it has the same fields.
type Watcher struct {
	Interval    time.Duration
	Timeout     time.Duration
	Concurrency int
	Rate        float64
	Burst       int
	Spread      bool
}

// WatcherSection is what differs between the sections of two watchers.
type WatcherSection struct {
	Name                    string
	Default                 Watcher
	MaxInterval, MaxTimeout time.Duration
	// MaySpread adds the key spread.
	MaySpread bool
	// These describe the keys in the manual.
	Interval, Timeout, Concurrency, Rate string
}

// Keys returns the keys under watchers.NAME, bound to the fields of w.
func (s WatcherSection) Keys(w *Watcher) Table {
	keys := Table{
		Duration("interval", &w.Interval, s.Default.Interval, 50*time.Millisecond, s.MaxInterval, s.Interval),
		Duration("timeout", &w.Timeout, s.Default.Timeout, 10*time.Millisecond, s.MaxTimeout, s.Timeout),
		Int("concurrency", &w.Concurrency, s.Default.Concurrency, 1, 4096, s.Concurrency),
		Rate("rate", &w.Rate, s.Default.Rate, s.Rate),
		Int("burst", &w.Burst, s.Default.Burst, 1, 100000, "How many may start together."),
	}
	if s.MaySpread {
		keys = append(keys, Bool("spread", &w.Spread, s.Default.Spread, "Spread each sweep over the interval."))
	}
	return keys.under("watchers", s.Name)
}
