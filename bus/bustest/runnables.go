package bustest

import (
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/watchers"
)

// runnables holds the pollers and controllers of a manager.
type runnables struct {
	mu          sync.Mutex
	pollers     []poller
	controllers []*controller
	started     bool
}

// poller requires a Watcher because Running can mean anything on a user's own runnable.
type poller interface {
	watchers.Watcher
	Running() bool
}

// track notes r if it is a poller or a controller, and returns what the manager should run in its place.
func (rs *runnables) track(r manager.Runnable) manager.Runnable {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if p, ok := r.(poller); ok {
		rs.pollers = append(rs.pollers, p)
	}
	c := wrapController(r)
	if c == nil {
		return r
	}
	rs.controllers = append(rs.controllers, c)
	return c
}

func (rs *runnables) list() ([]poller, []*controller) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.pollers, rs.controllers
}

func (rs *runnables) names() []string {
	_, controllers := rs.list()
	names := make([]string, len(controllers))
	for i, c := range controllers {
		names[i] = c.name
	}
	return names
}

func (rs *runnables) markStarted() {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.started = true
}
