package session

import (
	"maps"
	"slices"
	"time"

	"github.com/holdfast-operator/holdfast/internal/text/work"
)

const (
	// keepAsked is how long a kind of work is followed after the last request for it. It outlasts any polling
	// interval, since a session that is forgotten starts as active again.
	keepAsked = time.Hour
	// maxAskedPorts bounds the ports that are followed without being in use. It leaves room for a list that has just changed.
	maxAskedPorts = 2 * work.MaxPorts
)

// wants is what to look for in one scan.
type wants struct {
	// any is set even for a list such as "terminal", whose pod may still ask for more time.
	any                      bool
	exec, ssh, forwards, cpu bool
	ports                    []int
}

// asked remembers when each kind of work was last asked for. Requests add up, so that one caller cannot make
// the tracker forget what another follows. It is not safe for concurrent use.
type asked struct {
	last                     time.Time
	exec, ssh, forwards, cpu time.Time
	ports                    map[int]time.Time
}

func (a *asked) add(list work.List, now time.Time) {
	a.last = now
	for kind, at := range map[string]*time.Time{work.Exec: &a.exec, work.SSH: &a.ssh, work.PortForward: &a.forwards, work.CPU: &a.cpu} {
		if list.Has(kind) {
			*at = now
		}
	}
	for _, port := range list.Ports() {
		if a.ports == nil {
			a.ports = map[int]time.Time{}
		}
		a.ports[port] = now
	}
}

// trim follows a scan, and forgets the ports past maxAskedPorts that were asked for longest ago. Anyone may ask
// a sidecar, so it spares those that are in use, and those asked for since the scan began, which might be.
func (a *asked) trim(began time.Time, inUse map[int]bool) {
	spare := slices.DeleteFunc(slices.Collect(maps.Keys(a.ports)), func(port int) bool {
		return inUse[port] && began.Sub(a.ports[port]) < keepAsked || !a.ports[port].Before(began)
	})
	slices.SortFunc(spare, func(p, q int) int { return a.ports[q].Compare(a.ports[p]) })
	for _, port := range spare[min(len(spare), maxAskedPorts):] {
		delete(a.ports, port)
	}
}

func (a *asked) wants(now time.Time) wants {
	recent := func(at time.Time) bool { return now.Sub(at) < keepAsked }
	w := wants{any: recent(a.last), exec: recent(a.exec), ssh: recent(a.ssh), forwards: recent(a.forwards), cpu: recent(a.cpu)}
	for port, at := range a.ports {
		if recent(at) {
			w.ports = append(w.ports, port)
		}
	}
	slices.Sort(w.ports)
	return w
}
