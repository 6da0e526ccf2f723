package lifecycle

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/machine/agentaccount"
	"github.com/holdfast-operator/holdfast/internal/machine/providerpool"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

type reconciler struct {
	client   client.Client
	live     client.Reader
	settings *settings.Store
	clock    clock.PassiveClock
	recorder *events.Recorder
	slots    *slots
	memories memories

	accounts   agentaccount.Accounts
	nodes      nodeClaims
	launcher   launcher
	follower   follower
	terminator terminator
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	s, err := r.observe(ctx, req.NamespacedName)
	if s == nil {
		r.slots.release(req)
		return requeue.Result(ctx, err)
	}
	// Only the cache has been read so far, so waiting for a slot costs the API server nothing.
	if !r.slots.acquire(req, slotGroup(s)) {
		return requeue.Result(ctx, nil)
	}
	defer r.slots.release(req)
	if ours, err := r.confirm(ctx, s); err != nil || !ours {
		return requeue.Result(ctx, err)
	}
	s.now = r.clock.Now()
	s.memory.noteBeat(s.m, s.now)

	before, terminated := s.m.DeepCopy(), false
	if s.m.DeletionTimestamp == nil {
		err = r.maintain(ctx, s)
	} else {
		terminated, err = r.terminator.run(ctx, s)
	}
	summarize(s.m, terminated, s.now)
	if err := status.Write(ctx, r.client, before, s.m); err != nil {
		return requeue.Result(ctx, err)
	}
	for _, event := range s.events {
		r.recorder.Record(ctx, s.m, event)
	}
	r.recorder.RecordOngoing(ctx, s.m, s.warnings...)
	if terminated {
		err = r.finalize(ctx, s.m)
	}
	return requeue.Result(ctx, err, requeue.Until(s.now, s.wakeAt...))
}

// observe reads the Machine and its Provider from the cache. It returns nil if there is nothing to do.
func (r *reconciler) observe(ctx context.Context, key types.NamespacedName) (s *scope, err error) {
	m := &v1alpha1.Machine{}
	if err = r.client.Get(ctx, key, m); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if apierrors.IsNotFound(err) || finalized(m) || !r.settings.Get().Features.Machines {
		r.memories.forget(key)
		r.recorder.Forget(key)
		return nil, nil
	}
	s = &scope{m: m, memory: r.memories.open(m)}
	if m.Spec.ProviderRef == nil {
		return s, nil
	}
	if s.provider, err = providerpool.Find(ctx, r.client, m.ProviderName()); err != nil {
		return nil, err
	}
	if s.recheck, err = r.follower.due(ctx, s); err != nil {
		return nil, err
	}
	return s, nil
}

// slotGroup names the Provider that this reconcile may call. Only one that exists has slots, so a tenant
// cannot get more by making names up.
func slotGroup(s *scope) string {
	if s.provider != nil && (s.recheck || createsOrDestroys(s.m)) {
		return s.provider.Name
	}
	return noProvider
}

func createsOrDestroys(m *v1alpha1.Machine) bool { return m.DeletionTimestamp != nil || needsLaunch(m) }

func finalized(m *v1alpha1.Machine) bool {
	return m.DeletionTimestamp != nil && !controllerutil.ContainsFinalizer(m, machine.Finalizer)
}

// confirm puts our finalizer on the Machine, and makes sure that nothing is created or destroyed from a
// stale copy of it. It returns false if the Machine has gone or was replaced, which the cache will report.
func (r *reconciler) confirm(ctx context.Context, s *scope) (ours bool, err error) {
	// With no finalizer yet, the patch that adds it fails on a stale copy, and so spares this read.
	if createsOrDestroys(s.m) && controllerutil.ContainsFinalizer(s.m, machine.Finalizer) {
		live := &v1alpha1.Machine{}
		if err := r.live.Get(ctx, client.ObjectKeyFromObject(s.m), live); err != nil || live.UID != s.m.UID || finalized(live) {
			return false, client.IgnoreNotFound(err)
		}
		s.m = live
	}
	return true, status.AddFinalizer(ctx, r.client, s.m, machine.Finalizer)
}

// maintain reconciles a Machine that is not being deleted.
func (r *reconciler) maintain(ctx context.Context, s *scope) (err error) {
	switch {
	case s.m.Spec.ProviderRef == nil:
		err = r.launcher.ensureAccount(ctx, s)
	case needsLaunch(s.m):
		err = r.launcher.run(ctx, s)
	case s.recheck:
		err = r.follower.run(ctx, s)
	}
	if err != nil {
		return err
	}
	return r.nodes.follow(ctx, s)
}

// finalize ends the agent's credential, and lets the Machine go.
func (r *reconciler) finalize(ctx context.Context, m *v1alpha1.Machine) error {
	if err := r.accounts.Revoke(ctx, m); err != nil {
		return err
	}
	return status.RemoveFinalizer(ctx, r.client, m, machine.Finalizer)
}
