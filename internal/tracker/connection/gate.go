package connection

import (
	"slices"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
)

// A pod that keeps connecting to itself would have its table read on every scan. On a node, after
// maxFruitless reads in a row that found nothing, it is read once in each slowInterval.
const (
	maxFruitless = 3
	slowInterval = 15 * time.Second
)

// gate decides from cheap counters whether the costly table of sockets must be read again.
type gate struct {
	// The rest describes the last read of the table, if there was one.
	read     time.Time
	forwards bool
	ports    []int
	loopback uint64
	counters proc.TCPCounters

	fruitless int
}

// open reports whether to read the table now. following is whether any connection counts at present.
func (g *gate) open(r Request, following, thrifty bool, now time.Time) bool {
	same := !g.read.IsZero() && g.forwards == r.Forwards && slices.Equal(g.ports, r.Ports)
	// Unless a connection is followed or a port is chosen, only a new connection over loopback matters.
	onlyNewForwards := !following && len(r.Ports) == 0

	loopback, err := r.Network.LoopbackBytes()
	if same && onlyNewForwards && err == nil && loopback == g.loopback {
		g.fruitless = 0
		return false
	}
	counters, err := r.Network.TCPCounters()
	needed := true
	switch {
	case err != nil:
	case onlyNewForwards && counters.Established < 2:
		// A forward has both its ends in the namespace. One that is dialled already may be established later.
		needed, counters = false, proc.TCPCounters{}
	case onlyNewForwards:
		needed = !same || counters.Dialled != g.counters.Dialled
	case following || counters.Established > 0:
		needed = !same || counters != g.counters
	default:
		needed = false
	}

	if !needed || !onlyNewForwards {
		g.fruitless = 0
	} else if g.fruitless++; thrifty && g.fruitless > maxFruitless && now.Sub(g.read) < slowInterval {
		return false
	}
	g.read, g.forwards, g.ports, g.loopback, g.counters = now, r.Forwards, r.Ports, loopback, counters
	return needed
}

// reopen makes the next scan read the table, though no counter may move.
func (g *gate) reopen() { g.forwards, g.ports = false, nil }
