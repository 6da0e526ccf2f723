package connection

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
)

// A pod that keeps connecting to itself would have its table read on every scan. Reads that find no forward
// are therefore rationed.
const (
	// After maxFruitless of them in a row, a pod's table is read once in each slowInterval on a node, and
	// in each sidecarInterval by a sidecar.
	maxFruitless    = 3
	slowInterval    = 15 * time.Second
	sidecarInterval = time.Second
	// A node's pods that have had one within fruitlessMemory share one read in each sharedInterval.
	fruitlessMemory = 10 * time.Minute
	sharedInterval  = 2 * time.Second
	sharedBurst     = 8
)

// Ration is shared by the Trackers of one node. It is safe for concurrent use.
type Ration struct{ reads *rate.Limiter }

// NewRation returns a full Ration.
func NewRation() *Ration { return &Ration{rate.NewLimiter(rate.Every(sharedInterval), sharedBurst)} }

// gate decides from cheap counters whether the costly table of sockets must be read again.
type gate struct {
	// These describe the last look at the counters that was acted on, if there was one.
	read     time.Time
	forwards bool
	ports    []int
	loopback uint64
	counters proc.TCPCounters

	// fruitless counts the reads in a row that found no forward, and lastFruitless is the time of the latest.
	fruitless     int
	lastFruitless time.Time
}

// open reports whether to read the table now. following is whether any connection counts at present.
// ration is nil in a sidecar.
func (g *gate) open(r Request, following bool, ration *Ration, now time.Time) bool {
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

	switch {
	case !onlyNewForwards:
		g.fruitless, g.lastFruitless = 0, time.Time{}
	case !needed:
		g.fruitless = 0
	case !g.allowed(ration, now):
		return false
	default:
		g.fruitless, g.lastFruitless = g.fruitless+1, now // If it finds a forward, the next call undoes this.
	}
	g.read, g.forwards, g.ports, g.loopback, g.counters = now, r.Forwards, r.Ports, loopback, counters
	return needed
}

func (g *gate) allowed(ration *Ration, now time.Time) bool {
	since := now.Sub(g.lastFruitless)
	if ration == nil {
		return g.fruitless < maxFruitless || since >= sidecarInterval
	}
	if g.fruitless >= maxFruitless && since < slowInterval {
		return false
	}
	return since >= fruitlessMemory || ration.reads.AllowN(now, 1)
}

// reopen makes the next scan read the table, though no counter may move.
func (g *gate) reopen() { g.forwards, g.ports = false, nil }
