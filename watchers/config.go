package watchers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	"k8s.io/utils/clock"

	"github.com/holdfast-operator/holdfast/bus"
)

// Tuning holds the settings that can change while a poller runs. Zero fields take their defaults.
type Tuning struct {
	// Interval is the longest time between the starts of two sweeps; jitter shortens it by up to a tenth. The
	// default is 2s.
	Interval time.Duration
	// Timeout is the deadline of one probe, which may get up to a hundredth less. The default is 1s.
	Timeout time.Duration
	// Concurrency is the size of each of two worker pools, one for responsive targets and one for slow and
	// failing ones, so up to twice as many probes run at once. If the targets have a method GetNamespace() string,
	// the pools are shared fairly between namespaces. The default is 64.
	Concurrency int
	// Rate limits the calls of Probe and ProbeGroup that begin in a second, those of Refresh and PollNow included.
	// These two go first, in that order, but leave every fifth turn to the rest. Waiting for a turn does not count
	// towards Timeout, and changes no observation. The default is no limit.
	Rate float64
	// Burst is how many calls may begin at once under Rate, after a quiet time. The default is 1. Timers are
	// late by about a millisecond, so to reach a Rate over 100, set at least a hundredth of it.
	Burst int
	// Spread gives each target, or group, its own moment in the interval, so that a sweep is no burst of calls.
	// A target's first probe does not wait for that moment.
	Spread bool
}

func (t Tuning) withDefaults() Tuning {
	t.Interval = cmp.Or(max(t.Interval, 0), 2*time.Second)
	t.Timeout = cmp.Or(max(t.Timeout, 0), time.Second)
	t.Concurrency = cmp.Or(max(t.Concurrency, 0), 64)
	t.Burst = max(t.Burst, 1)
	if t.Rate < 0 || math.IsNaN(t.Rate) || t.Rate >= math.MaxFloat64 { // The last is rate.Inf.
		t.Rate = 0
	}
	return t
}

func (t Tuning) listTimeout() time.Duration { return max(5*time.Second, t.Interval, t.Timeout) }

// Paused is the interval of a target that only PollNow, PollKey and Refresh probe; see [Config.Interval].
const Paused time.Duration = math.MinInt64

// Config describes a poller of targets of type T, whose probes yield a V.
//
// Equal, Interval, DependsOn and Group run under the poller's lock. They must be quick, and must not call the
// poller.
type Config[K comparable, T, V any] struct {
	// Name labels the poller's logs and metrics. Required.
	Name string
	// Topic receives a target whenever its observation changes. The topic's key identifies targets, together
	// with the UID if T has a method GetUID() types.UID. Required.
	Topic *bus.Topic[K, T]
	// List returns all targets at the start of each sweep. Its deadline is the longest of 5s, Interval and
	// Timeout. If it fails or panics, the known targets are kept and polled. Required; see [ListObjects].
	List func(ctx context.Context) ([]T, error)
	// Probe examines one target and returns Present or Absent. An error, a panic, a missed deadline or any
	// other state makes the target Unknown. Probe is called concurrently and must not modify the target.
	// Probe or ProbeGroup is required.
	Probe func(ctx context.Context, target T) (State, V, error)
	// ProbeGroup examines all the targets of one group that are due, in one call. It gives State and Value, or Err,
	// under the key of each. A target that it leaves out is Unknown, not Absent, and after an error all are. If
	// Probe is set as well, that is called when only one target is due.
	ProbeGroup func(ctx context.Context, targets []T) (map[K]Observation[V], error)
	// Group names a target's group, such as its region or account. If Probe is set, a target whose group is "" is
	// probed alone. By default all targets are in one group.
	Group func(target T) string
	// Equal reports whether a value differs too little from the last one published to be published too. If nil,
	// only a new State or a new error is a change.
	Equal func(published, latest V) bool
	// Interval chooses the time between the probes of one target: zero or less for that of the Tuning, or [Paused].
	// It is asked again after each observation of the target, and at each sweep.
	Interval func(target T, last Observation[V]) time.Duration
	// DependsOn returns all that a probe's result depends on, such as the ID of the outside resource that the target
	// names. When an edit changes it, the old observation is forgotten and the target is probed at once,
	// unless it is paused.
	DependsOn func(target T) string
	// EveryReplica runs the poller on standbys too. Each replica has its own observations, and its own Rate.
	EveryReplica bool
	// Tuning is the initial tuning; see [Poller.Tune].
	Tuning Tuning
	// Clock times sweeps, deadlines and backoff. The default is the real clock. With any other, contexts report no
	// Deadline, and a call has half a second of real time even if the clock is stepped past its deadline.
	Clock clock.Clock
}

func (c Config[K, T, V]) validate() error {
	var problems []error
	require := func(ok bool, problem string) {
		if !ok {
			problems = append(problems, fmt.Errorf("watcher %q: %s", c.Name, problem))
		}
	}
	require(c.Name != "", "Name is required")
	require(utf8.ValidString(c.Name), "Name must be valid UTF-8")
	require(c.Topic != nil, "Topic is required")
	require(c.List != nil, "List is required")
	require(c.Probe != nil || c.ProbeGroup != nil, "Probe is required, or else ProbeGroup")
	require(c.Group == nil || c.ProbeGroup != nil, "Group needs ProbeGroup")
	require(c.Tuning.Interval >= 0, "Tuning.Interval must not be negative")
	require(c.Tuning.Timeout >= 0, "Tuning.Timeout must not be negative")
	require(c.Tuning.Concurrency >= 0, "Tuning.Concurrency must not be negative")
	require(c.Tuning.Rate >= 0, "Tuning.Rate must be a number that is not negative")
	require(c.Tuning.Burst >= 0, "Tuning.Burst must not be negative")
	return errors.Join(problems...)
}

func (c *Config[K, T, V]) dependencyOf(target T) string {
	if c.DependsOn == nil {
		return ""
	}
	return c.DependsOn(target)
}

func (c *Config[K, T, V]) groupOf(target T) (name string, grouped bool) {
	if c.Group == nil {
		return "", c.ProbeGroup != nil
	}
	name = c.Group(target)
	return name, name != "" || c.Probe == nil
}
