package watchers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/holdfast-operator/holdfast/bus"
)

// HeartbeatConfig configures a HeartbeatScanner whose members are named by a K.
type HeartbeatConfig[K comparable] struct {
	// Name labels the scanner's logs and metrics. Required.
	Name string
	// Members gets a member whenever its Verdict changes, if it is or was stale, marked or unreadable. It also
	// gets a stale member when an open breaker or a slow fleet stops keeping it. Required.
	Members *bus.Topic[K, K]
	// Fleets, if set, gets a fleet's name whenever its Census changes.
	Fleets *bus.Topic[string, string]
	// Tuning sets how often each fleet is checked and scanned.
	Tuning Tuning
	// Clock measures every age. The default is the real, monotonic clock.
	Clock clock.Clock
	// ObservedSince is for tests. A fleet's first scan pretends that observation began then, with
	// every member that is known by that scan silent ever since.
	ObservedSince time.Time
}

// HeartbeatScanner finds the members of fleets whose heartbeats have stopped, and says when it is
// safe to remove them. It reads nothing itself: the caller reports each member to its Fleet, usually
// from a watch. Add it to a manager, which runs it on the leader only.
//
// A stale member is Due only once all of these guards allow it:
//
//   - Unbroken observation: it has been silent for StaleAfter since [Census.ObservedSince], then marked for Grace.
//   - The breaker: no more than MaxStale members are stale, counting recent deletions.
//   - Time to recover: it has had time to come back from an outage, or from a near outage.
//   - Quorum: all but MaxStale members have been heard from since it went stale and its time to recover ended.
//   - Pace, under [FleetConfig.RequirePace]: the fleet beats at least once in StaleAfter, and a member that
//     has lately taken longer has been silent for twice that long.
//
// [Heartbeat.Approved] waives the breaker, the time to recover and the quorum for one member.
type HeartbeatScanner[K comparable] struct {
	*Poller[string, *Fleet[K], Census]
	config HeartbeatConfig[K]

	mu     sync.Mutex
	fleets map[string]*Fleet[K]
}

// NewHeartbeatScanner returns a scanner with no fleets.
func NewHeartbeatScanner[K comparable](config HeartbeatConfig[K]) (*HeartbeatScanner[K], error) {
	if config.Members == nil {
		return nil, errors.New("watchers: HeartbeatConfig.Members is required")
	}
	if config.Clock == nil {
		config.Clock = clock.RealClock{}
	}
	s := &HeartbeatScanner[K]{config: config, fleets: map[string]*Fleet[K]{}}
	var err error
	s.Poller, err = NewPoller(Config[string, *Fleet[K], Census]{
		Name: config.Name,
		// Nobody subscribes to this topic. A fleet publishes its own changes, since Scan may also be called directly.
		Topic: bus.NewTopic(config.Name+"-scans", func(f *Fleet[K]) string { return f.name }),
		List: func(context.Context) ([]*Fleet[K], error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			return slices.Collect(maps.Values(s.fleets)), nil
		},
		Probe: func(ctx context.Context, f *Fleet[K]) (State, Census, error) {
			census, err := f.Scan(ctx)
			if census.Stale > 0 {
				return Present, census, err
			}
			return Absent, census, err
		},
		Tuning: config.Tuning,
		Clock:  config.Clock,
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Watch starts a fleet, in place of any of the same name. Close it when done.
func (s *HeartbeatScanner[K]) Watch(name string, config FleetConfig) *Fleet[K] {
	f := &Fleet[K]{name: name, scanner: s, config: config, members: map[K]*member{}}
	s.mu.Lock()
	earlier := s.fleets[name]
	s.fleets[name] = f
	s.mu.Unlock()
	if earlier != nil {
		earlier.Close()
	}
	return f
}

func (s *HeartbeatScanner[K]) now() instant { return s.instant(s.config.Clock.Now()) }

// maxGap is the longest time between two scans that still counts as unbroken observation.
func (s *HeartbeatScanner[K]) maxGap() time.Duration {
	tuning := s.currentTuning()
	return 2*tuning.Interval + tuning.Timeout
}
