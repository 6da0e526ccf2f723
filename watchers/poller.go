package watchers

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/bus"
)

const (
	// stuckAfter is how late the loop may be before Check fails.
	stuckAfter = 30 * time.Second
	// stopGrace is how long Start waits for cancelled calls to return.
	stopGrace = time.Second
	// batch is how many targets a sweep handles before it lets others have the lock.
	batch = 512
)

// Watcher is any [Poller], or a type that embeds one.
type Watcher interface {
	Start(ctx context.Context) error
	NeedLeaderElection() bool
	Check(*http.Request) error
	Tune(Tuning)

	name() string
	currentTuning() Tuning
	report(filter debugFilter) watcherReport
}

// Poller probes a changing set of targets and publishes those whose observation changed. Add it to a manager,
// which runs it on the leader only, unless [Config.EveryReplica] is set. All methods are safe for concurrent use.
type Poller[K comparable, T, V any] struct {
	config   Config[K, T, V]
	epoch    time.Time
	wake     chan struct{} // has the loop look again at when the next sweep is due
	listTurn chan struct{} // full while the loop or Sweep is listing
	started  atomic.Bool

	// loopDue is when the loop should next make progress, and listDue when List should have returned. Either
	// may be nil. They are not guarded by mu, so that Check answers even if mu is what is stuck.
	loopDue, listDue atomic.Pointer[time.Time]

	// mu guards all that follows. An unexported method expects it to be held, unless it says that it takes it.
	mu        sync.RWMutex
	tuning    Tuning
	run       *run // nil unless running
	listings  listings
	sweepers  sweepers
	targets   targets[K, T, V]
	timetable timetable[K, T, V]
	pools     pools
	turns     turns
	alarm     alarm
	deadline  *deadline[K, T, V] // of the latest scheduled call
	abandoned abandonedCalls[subject[K]]
	numbered  uint64   // numbers calls and Sets in the order they begin
	toLog     []func() // what unlock writes, since a log can block
}

// run is the state of one call of Start.
type run struct {
	ctx       context.Context // Start's context, which is that of scheduled probes
	log       logr.Logger
	debug     logr.Logger
	series    *series
	workers   sync.WaitGroup
	nextSweep time.Time
}

// NewPoller returns a poller that does nothing until it is started, or an error that names each invalid field
// of config.
func NewPoller[K comparable, T, V any](config Config[K, T, V]) (*Poller[K, T, V], error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	if config.Clock == nil {
		config.Clock = clock.RealClock{}
	}
	p := &Poller[K, T, V]{
		config:    config,
		epoch:     config.Clock.Now(),
		wake:      make(chan struct{}, 1),
		listTurn:  make(chan struct{}, 1),
		tuning:    config.Tuning.withDefaults(),
		targets:   newTargets[K, T, V](),
		pools:     pools{namespaces: map[string]*namespace{}},
		abandoned: abandonedCalls[subject[K]]{},
	}
	p.turns.tune(p.tuning, p.epoch)
	return p, nil
}

// Start polls, beginning at once, until ctx ends. It publishes each target's first observation, then its
// changes, and the target once more when it leaves the list.
//
// Start returns after its goroutines have ended, waiting at most a second for calls of List and Probe that
// ignore their context. Observations and metrics are dropped then. Its only error is that the poller is
// already running.
func (p *Poller[K, T, V]) Start(ctx context.Context) error {
	if p.started.Swap(true) {
		return fmt.Errorf("watcher %q is already running", p.config.Name)
	}
	defer p.started.Store(false)

	logger := log.FromContext(ctx).WithValues("watcher", p.config.Name)
	r := &run{ctx: log.IntoContext(ctx, logger), log: logger, debug: logger.V(1), series: acquireSeries(p.config.Name)}
	p.mu.Lock()
	p.run = r
	for t := range p.targets.all() {
		p.count(t.state(), 1)
	}
	p.unlock()

	defer p.stop(r)
	p.loop(r)
	return nil
}

func (p *Poller[K, T, V]) stop(r *run) {
	p.loopDue.Store(nil)
	p.listDue.Store(nil)
	p.mu.Lock()
	for t := range p.targets.all() {
		p.drop(t)
	}
	p.run, p.targets = nil, newTargets[K, T, V]()
	p.alarm.cancel()
	p.dispatch() // A caller of Refresh may still be waiting for its turn.
	p.unlock()
	defer r.series.release()

	returned := make(chan struct{})
	go func() {
		r.workers.Wait()
		close(returned)
	}()
	// Real time, since nobody advances an injected clock during shutdown.
	if sleepUntil(clock.RealClock{}, time.Now().Add(stopGrace), returned) {
		r.log.Info("Stopping without a call of List or Probe that ignores its context")
	}
}

// Running reports whether Start has been called and its context has not ended. A standby's poller is not running.
func (p *Poller[K, T, V]) Running() bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.running()
}

func (p *Poller[K, T, V]) running() bool { return p.run != nil && p.run.ctx.Err() == nil }

// NeedLeaderElection returns true, so that only the leader polls, unless [Config.EveryReplica] is set.
func (p *Poller[K, T, V]) NeedLeaderElection() bool { return !p.config.EveryReplica }

// Topic returns the topic on which the poller publishes.
func (p *Poller[K, T, V]) Topic() *bus.Topic[K, T] { return p.config.Topic }

// Check is a healthz.Checker that fails when the loop is stuck: a sweep is 30 seconds overdue, or List has
// outlived its deadline by as much. It passes on a standby and while List or probes merely fail, which a
// restart would not cure.
func (p *Poller[K, T, V]) Check(*http.Request) error {
	if err := p.overdue("List", p.listDue.Load()); err != nil {
		return err
	}
	return p.overdue("the sweep", p.loopDue.Load())
}

func (p *Poller[K, T, V]) overdue(what string, due *time.Time) error {
	if due == nil {
		return nil
	}
	if late := p.config.Clock.Since(*due); late > stuckAfter {
		return fmt.Errorf("watcher %q is stuck: %s is %s overdue", p.config.Name, what, late.Round(time.Second))
	}
	return nil
}

// Tune replaces the tuning; fields that are not positive take their defaults. A new interval counts from the
// start of the last sweep, so a shorter one applies at once, and it restarts all backoff. Probes in flight
// keep their deadlines.
func (p *Poller[K, T, V]) Tune(tuning Tuning) {
	tuning = tuning.withDefaults()
	p.mu.Lock()
	defer p.unlock()
	before, now := p.tuning, p.config.Clock.Now()
	p.tuning = tuning
	p.turns.tune(tuning, now)
	if p.run != nil && (tuning.Interval != before.Interval || tuning.Spread != before.Spread) {
		for t := range p.targets.all() {
			if t.failure != nil {
				t.failure.count = 0
			}
			p.schedule(t, p.instant(now))
		}
		p.wakeLoop()
	}
	p.dispatch()
}

func (p *Poller[K, T, V]) name() string { return p.config.Name }

func (p *Poller[K, T, V]) currentTuning() Tuning {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.tuning
}

// log has unlock call write with the logger of Start, if the poller is running.
func (p *Poller[K, T, V]) log(write func(logr.Logger)) {
	if r := p.run; r != nil {
		p.toLog = append(p.toLog, func() { write(r.log) })
	}
}

// debugging lets an ordinary poll avoid the cost of a line that nobody reads.
func (p *Poller[K, T, V]) debugging() bool { return p.run != nil && p.run.debug.Enabled() }

// unlock releases the write lock, and then writes what was logged under it.
func (p *Poller[K, T, V]) unlock() {
	lines := p.toLog
	p.toLog = nil
	p.mu.Unlock()
	for _, write := range lines {
		write()
	}
}

// inBatches yields each index below n with the lock held, and lets go of it after every batch. A sweep of many
// targets must not keep Get and Set waiting.
func (p *Poller[K, T, V]) inBatches(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		p.mu.Lock()
		defer p.unlock()
		for i := range n {
			if !yield(i) {
				return
			}
			p.endBatch(i + 1)
		}
	}
}

// endBatch lets others have the lock if done is a whole number of batches.
func (p *Poller[K, T, V]) endBatch(done int) {
	if done%batch == 0 {
		p.unlock()
		p.mu.Lock()
	}
}

// spawn runs f on a goroutine that Start, if it is running, waits for.
func (p *Poller[K, T, V]) spawn(f func()) {
	if p.run == nil {
		go f()
		return
	}
	p.run.workers.Go(f)
}

// whileRunning takes the lock, and spawns f with Start's context. It returns false if the poller is not running.
func (p *Poller[K, T, V]) whileRunning(f func(context.Context)) bool {
	p.mu.Lock()
	defer p.unlock()
	if !p.running() {
		return false
	}
	ctx := p.run.ctx
	p.spawn(func() { f(ctx) })
	return true
}
