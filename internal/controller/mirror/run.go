package mirror

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

var errStopped = errors.New("the mirror has changed")

// run is one version of one mirror at work.
type run struct {
	*plan
	*Mirrors
	ctx       context.Context
	cancel    context.CancelFunc
	ledger    *ledger
	startedAt time.Time
	// slots is the run's share of the workers.
	slots chan struct{}
	// working is held for reading by every task, so that Stop can wait them out.
	working sync.RWMutex

	// tendedAt belongs to the task that tends the store, and the rest of this group to the mirror's reconciler.
	tendedAt                        time.Time
	reportedAt, retriedAt, heededAt time.Time
	unexpected                      []string
	// caughtUp is set once every object has been checked. After that a new one does not make the mirror unready.
	caughtUp bool

	state sync.Mutex
	// followed has the sources that could be started, by their place in the plan.
	followed map[int]followed
	// referenced has the kinds that those refer to.
	referenced map[referencedKind]followed
	store      *snapshot.Store
	kubeconfig []byte
	hangUp     func()
	// reachable is set while the latest inventory of this run succeeded.
	reachable bool
}

type followed struct {
	kind kinds.Kind
	feed *kinds.Feed
}

func (m *Mirrors) start(life context.Context, p *plan) *run {
	r := &run{
		plan: p, Mirrors: m, startedAt: m.clock.Now(), slots: make(chan struct{}, workers/2), hangUp: func() {},
		followed: map[int]followed{}, referenced: map[referencedKind]followed{},
	}
	r.ctx, r.cancel = context.WithCancel(life)
	r.ledger = newLedger(m.clock, r.enqueue, r.announce)
	m.runs.Add(p.mirror.Name, r)
	m.Watcher.PollNow(p.mirror.Name)
	return r
}

// Stop returns once nothing more is written in the run's name.
func (r *run) Stop() {
	r.cancel()
	r.working.Lock()
	defer r.working.Unlock()
	r.state.Lock()
	feeds := slices.Concat(slices.Collect(maps.Values(r.followed)), slices.Collect(maps.Values(r.referenced)))
	r.hangUp()
	r.state.Unlock()
	for _, f := range feeds {
		f.feed.Stop()
	}
}

func (r *run) enqueue(o object) { r.tasks.Publish(task{r.mirror.Name, o}) }

// tendSoon asks for the store to be tended.
func (r *run) tendSoon() { r.enqueue(object{}) }

// announce asks for the mirror's status to be written.
func (r *run) announce() { r.remotes.Publish(r.mirror.Name) }

// followSources starts each source that can be, and returns the first reason why another cannot be
// started or has broken.
func (r *run) followSources(ctx context.Context) (first error) {
	for i, s := range r.sources {
		f, started := r.source(i)
		var err error
		if started {
			if err = f.feed.Err(); err == nil || errors.Is(err, kinds.ErrNotSynced) {
				first = cmp.Or(first, err)
				continue
			}
		}
		kind, findErr := r.find(ctx, r.kinds, s)
		if !started && findErr == nil {
			err = kinds.ErrNotSynced
			r.state.Lock()
			r.followed[i] = followed{kind, r.kinds.FollowLarge(r.ctx, kind, s.Namespaces, s.selector, sourceSink{r, i})}
			r.state.Unlock()
		}
		// A real cause outranks another source's start.
		if err = cmp.Or(findErr, err); first == nil || errors.Is(first, kinds.ErrNotSynced) {
			first = err
		}
	}
	return first
}

func (r *run) source(i int) (followed, bool) {
	r.state.Lock()
	defer r.state.Unlock()
	f, started := r.followed[i]
	return f, started
}

// destination returns nil while the destination cannot be reached.
func (r *run) destination() *snapshot.Store {
	r.state.Lock()
	defer r.state.Unlock()
	if !r.reachable {
		return nil
	}
	return r.store
}

// connect reads the kubeconfig again, so that every poll picks up a rotated one.
func (r *run) connect(ctx context.Context) (*snapshot.Store, error) {
	config, ref := r.local, r.mirror.Spec.Destination.KubeconfigSecretRef
	var kubeconfig []byte
	var err error
	if ref != nil {
		if kubeconfig, err = r.identity.Secret(ctx, *ref); err != nil {
			return nil, requeue.Waiting("NoKubeconfig", err.Error())
		}
	}
	r.state.Lock()
	defer r.state.Unlock()
	if r.store != nil && bytes.Equal(kubeconfig, r.kubeconfig) {
		return r.store, nil
	}
	if ref != nil {
		config, err = snapshot.ParseKubeconfig(kubeconfig)
	}
	store := &snapshot.Store{Namespace: r.mirror.Spec.Destination.Namespace, Mirror: r.mirror.Name, Cluster: r.cluster}
	hangUp := r.hangUp
	if err == nil {
		store.Client, hangUp, err = snapshot.Connect(config)
	}
	if err != nil {
		return nil, requeue.Waiting("InvalidKubeconfig", err.Error())
	}
	r.hangUp()
	r.store, r.kubeconfig, r.hangUp = store, kubeconfig, hangUp
	return store, nil
}

// inventory is the watcher's probe.
func (r *run) inventory(ctx context.Context) (map[string]string, error) {
	store, err := r.connect(ctx)
	var items snapshot.Inventory
	if err == nil {
		items, err = store.Inventory(ctx, r.ledger.storesSecrets)
	}
	r.state.Lock()
	resumed := err == nil && !r.reachable
	r.reachable = err == nil
	r.state.Unlock()
	if resumed {
		// The watcher need not have seen the outage: an edit of the mirror starts a run under the same name.
		r.ledger.resume()
		r.tendSoon()
		r.announce()
	}
	versions := make(map[string]string, len(items))
	for i := range items {
		versions[items[i].Name] = items[i].ResourceVersion
	}
	return versions, err
}
