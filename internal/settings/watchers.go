package settings

import (
	"slices"
	"time"

	"github.com/holdfast-operator/holdfast/internal/settingsfile"
)

// Watchers tunes each poller.
type Watchers struct {
	TTY       Watcher
	Heartbeat Watcher
	Instance  Watcher
	Remote    Watcher
	Signal    Watcher
}

// Watcher tunes one poller. Timeout may be longer than Interval.
type Watcher = settingsfile.Watcher

// keys leaves out spread. Pods with a busy probe share their node's request only within one sweep, so spreading them
// would multiply the requests, and the other watchers gain little from it.
func (w *Watchers) keys() settingsfile.Table {
	return slices.Concat(
		settingsfile.WatcherSection{
			Name: "tty", MaxInterval: time.Hour, MaxTimeout: time.Minute,
			Default:     Watcher{Interval: 2 * time.Second, Timeout: time.Second, Concurrency: 64, Burst: 1},
			Interval:    "Time between polls of each sidecar, and between a node tracker's scans.",
			Timeout:     "Time a tracker has to answer. It may be longer than the interval.",
			Concurrency: "Limit on the trackers polled at once.",
			Rate:        "Limit on requests for sessions. One to a node tracker can cover all its pods.",
		}.Keys(&w.TTY),
		settingsfile.WatcherSection{
			Name: "heartbeat", MaxInterval: time.Hour, MaxTimeout: time.Minute,
			Default:     Watcher{Interval: 5 * time.Second, Timeout: 5 * time.Second, Concurrency: 8, Burst: 1},
			Interval:    "Time between scans of each policy's objects.",
			Timeout:     "Time the API server has to answer before a scan. Missing it starts observation afresh.",
			Concurrency: "Limit on the scans at once.",
			Rate:        "Limit on scans.",
		}.Keys(&w.Heartbeat),
		settingsfile.WatcherSection{
			Name: "instance", MaxInterval: time.Hour, MaxTimeout: 10 * time.Minute,
			Default:     Watcher{Interval: 30 * time.Second, Timeout: 30 * time.Second, Concurrency: 8, Burst: 1},
			Interval:    "Time between listings of each provider's instances.",
			Timeout:     "Time a provider has for a whole listing.",
			Concurrency: "Limit on the providers listed at once.",
			Rate:        "Limit on listings.",
		}.Keys(&w.Instance),
		settingsfile.WatcherSection{
			Name: "remote", MaxInterval: time.Hour, MaxTimeout: 10 * time.Minute,
			Default:     Watcher{Interval: 30 * time.Second, Timeout: 20 * time.Second, Concurrency: 8, Burst: 1},
			Interval:    "Time between checks of each mirror's destination.",
			Timeout:     "Time a destination has to list what is stored.",
			Concurrency: "Limit on the destinations checked at once.",
			Rate:        "Limit on checks.",
		}.Keys(&w.Remote),
		settingsfile.WatcherSection{
			Name: "signal", MaxInterval: time.Hour, MaxTimeout: 10 * time.Minute,
			Default:     Watcher{Interval: 30 * time.Second, Timeout: 10 * time.Second, Concurrency: 16, Burst: 1},
			Interval:    "Time between polls of a Signal that has no interval of its own.",
			Timeout:     "Time that one poll has, for all its pages.",
			Concurrency: "Limit on the Signals polled at once.",
			Rate:        "Limit on polls.",
		}.Keys(&w.Signal),
	)
}
