package watchers

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast-operator/holdfast/bus"
)

// Drift is how a remote store differs from what was written to it. Both lists are sorted.
type Drift struct {
	// Changed names what is missing, or at another version than was written.
	Changed []string
	// Unexpected names what is there besides.
	Unexpected []string
	// At is when the poll ended, so that a reader can act on each one once.
	At time.Time
}

// RemoteConfig configures a RemoteWatcher. All but Tuning are required.
type RemoteConfig struct {
	// Topic gets a remote's name when it becomes unreachable or reachable, at each poll that finds
	// something Changed, and when what is Unexpected changes.
	Topic *bus.Topic[string, string]
	// List returns the names of the remotes to poll.
	List func(context.Context) ([]string, error)
	// Inventory returns the version of everything at a remote, by name, or an error.
	Inventory func(ctx context.Context, remote string) (map[string]string, error)
	// Written returns the versions that the caller last wrote or checked. The map must not change afterwards.
	Written func(remote string) map[string]string
	Tuning  Tuning
}

// RemoteWatcher polls places that the caller writes to and cannot watch, such as a second cluster. A
// remote is Present while it answers. Its metrics carry the name "remote".
type RemoteWatcher struct {
	*Poller[string, string, Drift]
}

// NewRemoteWatcher returns a watcher to add to a manager.
func NewRemoteWatcher(config RemoteConfig) (*RemoteWatcher, error) {
	if config.Inventory == nil || config.Written == nil {
		return nil, errors.New("watchers: RemoteConfig needs Inventory and Written")
	}
	poller, err := NewPoller(Config[string, string, Drift]{
		Name: "remote", Topic: config.Topic, List: config.List, Tuning: config.Tuning,
		Probe: func(ctx context.Context, remote string) (State, Drift, error) {
			before := config.Written(remote)
			found, err := config.Inventory(ctx, remote)
			if err != nil {
				return Unknown, Drift{}, err
			}
			return Present, drift(before, found, config.Written(remote)), nil
		},
		// Any Changed name is published each time, since it may have been repaired and damaged again between two polls.
		Equal: func(a, b Drift) bool {
			return len(a.Changed)+len(b.Changed) == 0 && slices.Equal(a.Unexpected, b.Unexpected)
		},
	})
	if err != nil {
		return nil, err
	}
	return &RemoteWatcher{poller}, nil
}

// drift leaves out whatever the caller wrote while the inventory was being taken.
func drift(before, found, after map[string]string) Drift {
	d := Drift{At: time.Now()}
	for name, version := range before {
		if after[name] == version && found[name] != version {
			d.Changed = append(d.Changed, name)
		}
	}
	for name := range found {
		_, was := before[name]
		if _, is := after[name]; !was && !is {
			d.Unexpected = append(d.Unexpected, name)
		}
	}
	slices.Sort(d.Changed)
	slices.Sort(d.Unexpected)
	return d
}
