package machine

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/machines"
	"github.com/holdfast-operator/holdfast/internal/notice"
	"github.com/holdfast-operator/holdfast/internal/providerapi"
	"github.com/holdfast-operator/holdfast/internal/providers"
	"github.com/holdfast-operator/holdfast/internal/resource"
	"github.com/holdfast-operator/holdfast/internal/retry"
)

type reconciler struct {
	Options
	client client.Client
	live   client.Reader
	core   rest.Interface
	board  *notice.Board
	// memories has a *memory for each Machine's key.
	memories sync.Map
	line     line
}

// pass is one reconcile of one Machine. Its steps edit m's status, which is written once at the end.
type pass struct {
	*reconciler
	m      *v1alpha1.Machine
	memory *memory
	now    time.Time
	conn   *providers.Conn

	wakeAt []time.Time
	// news is posted once the status is written, and warnings once for as long as they last.
	news, warnings []notice.Notice
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	m, err := r.read(ctx, req.NamespacedName)
	if errors.Is(err, providers.ErrBusy) {
		return r.line.join(m), nil
	}
	if err != nil || m == nil {
		return retry.OnError(err)
	}
	p := &pass{reconciler: r, m: m, now: r.Clock.Now()}
	p.memory = r.remember(m, p.now)
	defer p.hangUp()

	before, finished := m.DeepCopy(), false
	if m.DeletionTimestamp == nil {
		err = p.run(ctx)
	} else {
		finished, err = p.terminate(ctx)
	}
	if errors.Is(err, providers.ErrBusy) {
		return r.line.join(m), nil
	}
	p.hangUp()
	summarize(m, finished, p.now)
	if writeErr := resource.WriteStatus(ctx, r.client, before, m); writeErr != nil {
		return retry.OnError(writeErr)
	}
	for _, n := range p.news {
		r.board.Post(ctx, m, n)
	}
	r.board.Standing(ctx, m, p.warnings...)
	if finished {
		err = p.release(ctx)
	}
	if err != nil {
		return retry.OnError(err)
	}
	return retry.At(p.now, p.wakeAt...), nil
}

// read returns the Machine, with our finalizer on it, or nil if there is nothing to do. It goes to the
// API server whenever this pass may create or destroy something.
func (r *reconciler) read(ctx context.Context, key types.NamespacedName) (*v1alpha1.Machine, error) {
	m := &v1alpha1.Machine{}
	err := r.client.Get(ctx, key, m)
	ours := func() bool { return controllerutil.ContainsFinalizer(m, machines.Finalizer) }
	if err == nil && ours() && (m.DeletionTimestamp != nil || needsLaunch(m)) {
		if r.Providers.Busy(m.ProviderName()) {
			return m, providers.ErrBusy // Waiting must cost the API server nothing.
		}
		m = &v1alpha1.Machine{}
		err = r.live.Get(ctx, key, m)
	}
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if err != nil || (m.DeletionTimestamp != nil && !ours()) || !r.Settings.Get().Features.Machines {
		r.memories.Delete(key)
		r.board.Forget(key)
		return nil, nil //nolint:nilerr // The only error left is NotFound.
	}
	return m, resource.AddFinalizer(ctx, r.client, m, machines.Finalizer)
}

// release ends the agent's credential, and lets the Machine go.
func (p *pass) release(ctx context.Context) error {
	if err := p.Accounts.Revoke(ctx, p.m); err != nil {
		return err
	}
	return resource.RemoveFinalizer(ctx, p.client, p.m, machines.Finalizer)
}

// dial returns the connection to the Machine's provider. While the last failure's backoff lasts it
// returns that failure again, since every heartbeat and status write brings us back here.
func (p *pass) dial(ctx context.Context, provider *v1alpha1.Provider) (*providers.Conn, error) {
	if p.conn != nil {
		return p.conn, nil
	}
	if p.now.Before(p.memory.retryAt) && p.memory.failedGeneration == provider.Generation {
		return nil, repeated{p.memory.failure}
	}
	p.memory.failedGeneration = provider.Generation
	var err error
	p.conn, err = p.Providers.Reserve(ctx, provider)
	return p.conn, err
}

func (p *pass) hangUp() {
	if p.conn != nil {
		p.conn.Close()
		p.conn = nil
		p.line.next(p.m.ProviderName())
	}
}

// repeated is an earlier failure, which earns no further backoff.
type repeated struct{ error }

func (r repeated) Unwrap() error { return r.error }

// failed notes a failure of the provider, schedules another try, and returns it as a condition.
func (p *pass) failed(err error) resource.State {
	if _, again := errors.AsType[repeated](err); !again {
		p.memory.backOff(err, p.Clock.Now())
	}
	p.wakeAt = append(p.wakeAt, p.memory.retryAt)
	state := providers.Failure(err)
	p.warnings = append(p.warnings, notice.Notice{Warning: true, Reason: state.Reason, Message: state.Message})
	return state
}

// set sets a condition, and reports whether its status or reason is new.
func (p *pass) set(kind string, state resource.State) bool {
	return machines.SetCondition(p.m, kind, state, p.now)
}

func (p *pass) wakeIn(d time.Duration) { p.wakeAt = append(p.wakeAt, p.now.Add(d)) }

func (p *pass) record(instance providerapi.Instance) {
	status := &p.m.Status
	status.InstanceID, status.InstanceState, status.Addresses = instance.ID, string(instance.State), instance.Addresses
	status.ProviderID = instance.ProviderID
}
