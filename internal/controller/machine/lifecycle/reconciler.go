package lifecycle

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
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/machine/providerpool"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

type reconciler struct {
	Options
	client client.Client
	live   client.Reader
	core   rest.Interface
	board  *events.Board
	crews  *crews
	// memories has a *memory for each Machine's key.
	memories sync.Map
	// passing has, for each key with a pass under way, the crew that makes it. A work queue keeps its own
	// workers apart, but a Machine can be in two queues.
	passing sync.Map
}

// noCrew stands for the controller's own workers, which call no provider.
const noCrew = ""

// passRetry is about how long a pass takes that calls no provider.
const passRetry = 20 * time.Millisecond

// forCrew ends a pass that has changed nothing yet and needs this provider, whose crew starts it again.
type forCrew string

func (f forCrew) Error() string { return "only the workers of Provider " + string(f) + " may call it" }

func handedOver(err error) bool {
	_, is := errors.AsType[forCrew](err)
	return is
}

// pass is one reconcile of one Machine. Its steps edit m's status, which is written once at the end.
type pass struct {
	*reconciler
	m      *v1alpha1.Machine
	memory *memory
	now    time.Time
	crew   string
	conn   *providerpool.Conn

	wakeAt []time.Time
	// news is posted once the status is written, and warnings once for as long as they last.
	news, warnings []events.Notice
}

// as returns the reconciler of one crew's workers.
func (r *reconciler) as(crew string) reconcile.Func {
	return func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		result, err := r.reconcileAlone(ctx, crew, req)
		if provider, is := errors.AsType[forCrew](err); is {
			return r.crews.give(ctx, string(provider), req)
		}
		return result, err
	}
}

// reconcileAlone makes a pass, or sees to it that one follows the pass that is under way.
func (r *reconciler) reconcileAlone(ctx context.Context, crew string, req reconcile.Request) (reconcile.Result, error) {
	switch other, busy := r.passing.LoadOrStore(req, crew); {
	case busy && other == noCrew:
		return reconcile.Result{RequeueAfter: passRetry}, nil
	case busy:
		return reconcile.Result{}, forCrew(other.(string))
	}
	defer r.passing.Delete(req)
	return r.reconcile(ctx, crew, req)
}

func (r *reconciler) reconcile(ctx context.Context, crew string, req reconcile.Request) (reconcile.Result, error) {
	m, err := r.read(ctx, crew, req.NamespacedName)
	if err != nil || m == nil {
		return requeue.Result(ctx, err)
	}
	p := &pass{reconciler: r, m: m, now: r.Clock.Now(), crew: crew}
	p.memory = r.remember(m, p.now)

	before, finished := m.DeepCopy(), false
	if m.DeletionTimestamp == nil {
		err = p.run(ctx)
	} else {
		finished, err = p.terminate(ctx)
	}
	if handedOver(err) {
		return reconcile.Result{}, err
	}
	summarize(m, finished, p.now)
	if writeErr := status.Write(ctx, r.client, before, m); writeErr != nil {
		return requeue.Result(ctx, writeErr)
	}
	for _, n := range p.news {
		r.board.Post(ctx, m, n)
	}
	r.board.Standing(ctx, m, p.warnings...)
	if finished {
		err = p.release(ctx)
	}
	if err != nil {
		return requeue.Result(ctx, err)
	}
	return requeue.Result(ctx, nil, requeue.Until(p.now, p.wakeAt...))
}

// read returns the Machine, with our finalizer on it, or nil if there is nothing to do. It goes to the
// API server whenever this pass may create or destroy something.
func (r *reconciler) read(ctx context.Context, crew string, key types.NamespacedName) (*v1alpha1.Machine, error) {
	m := &v1alpha1.Machine{}
	err := r.client.Get(ctx, key, m)
	ours := func() bool { return controllerutil.ContainsFinalizer(m, machine.Finalizer) }
	if err == nil && ours() && (m.DeletionTimestamp != nil || needsLaunch(m)) {
		// Before the live read, so that waiting for the crew costs the API server nothing. The pass
		// itself meets any failure of this look-up again.
		if name := m.ProviderName(); name != crew {
			if provider, _ := providerpool.Find(ctx, r.client, name); provider != nil {
				return nil, forCrew(name)
			}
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
	return m, status.AddFinalizer(ctx, r.client, m, machine.Finalizer)
}

// release ends the agent's credential, and lets the Machine go.
func (p *pass) release(ctx context.Context) error {
	if err := p.Accounts.Revoke(ctx, p.m); err != nil {
		return err
	}
	return status.RemoveFinalizer(ctx, p.client, p.m, machine.Finalizer)
}

// dial returns the connection to the Machine's provider. While the last failure's backoff lasts it
// returns that failure again, since every heartbeat and status write brings us back here.
func (p *pass) dial(ctx context.Context, provider *v1alpha1.Provider) (*providerpool.Conn, error) {
	if p.conn != nil {
		return p.conn, nil
	}
	if p.crew != provider.Name {
		return nil, forCrew(provider.Name)
	}
	if p.now.Before(p.memory.retryAt) && p.memory.failedGeneration == provider.Generation {
		return nil, repeated{p.memory.failure}
	}
	p.memory.failedGeneration = provider.Generation
	var err error
	p.conn, err = p.Providers.Open(ctx, provider)
	return p.conn, err
}

// repeated is an earlier failure, which earns no further backoff.
type repeated struct{ error }

func (r repeated) Unwrap() error { return r.error }

// failed notes a failure of the provider, schedules another try, and returns it as a condition.
func (p *pass) failed(err error) status.State {
	if _, again := errors.AsType[repeated](err); !again {
		p.memory.backOff(err, p.Clock.Now())
	}
	p.wakeAt = append(p.wakeAt, p.memory.retryAt)
	state := providerpool.Failure(err)
	p.warnings = append(p.warnings, events.Notice{Warning: true, Reason: state.Reason, Message: state.Message})
	return state
}

// set sets a condition, and reports whether its status or reason is new.
func (p *pass) set(kind string, state status.State) bool {
	return machine.SetCondition(p.m, kind, state, p.now)
}

func (p *pass) wakeIn(d time.Duration) { p.wakeAt = append(p.wakeAt, p.now.Add(d)) }

func (p *pass) record(instance providerapi.Instance) {
	status := &p.m.Status
	status.InstanceID, status.InstanceState, status.Addresses = instance.ID, string(instance.State), instance.Addresses
	status.ProviderID = instance.ProviderID
}
