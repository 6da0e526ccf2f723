package mirror

import (
	"cmp"
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
)

// reportSpacing gathers the progress of many objects into one status write.
const reportSpacing = time.Second

var errNotPolled = requeue.Waiting(reasonStarting, "The destination has not been asked yet")

type mirrorReconciler struct {
	*Mirrors
	// life ends the runs when the operator stops.
	life   context.Context
	client client.Client
	board  *events.Board
}

func (m *mirrorReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	mirror := &v1alpha1.StateMirror{}
	if err := m.client.Get(ctx, req.NamespacedName, mirror); err != nil {
		if client.IgnoreNotFound(err) == nil {
			m.runs.Stop(req.Name)
			m.board.Forget(req.NamespacedName)
			writes.DeleteLabelValues(req.Name)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	r, err := m.ensureRun(ctx, mirror)
	problem := requeue.AsProblem(err)
	switch {
	case problem != nil:
		if err := m.reportStopped(ctx, mirror, problem); err != nil {
			return requeue.Result(ctx, err)
		}
		return reconcile.Result{RequeueAfter: problem.RetryAfter}, nil
	case err != nil || r == nil:
		return requeue.Result(ctx, err)
	}

	now := m.clock.Now()
	if at := r.reportedAt.Add(reportSpacing); now.Before(at) {
		return requeue.Result(ctx, nil, requeue.Until(now, at))
	}
	r.reportedAt = now
	sourcesErr := cmp.Or(r.followSources(ctx), r.referencesErr())
	destinationErr := r.heedWatcher(now)
	settled, err := m.report(ctx, mirror, r, sourcesErr, destinationErr)
	switch {
	case err != nil:
		return requeue.Result(ctx, err)
	case sourcesErr != nil || destinationErr != nil:
		return reconcile.Result{RequeueAfter: requeue.ProblemRetry}, nil //nolint:nilerr // The status reports it.
	case !settled:
		return reconcile.Result{RequeueAfter: reportSpacing}, nil
	}
	return reconcile.Result{}, nil
}

// ensureRun returns the run for the mirror's current spec, or nil for a mirror that is being deleted.
// Deleting a mirror never touches its snapshots.
func (m *mirrorReconciler) ensureRun(ctx context.Context, mirror *v1alpha1.StateMirror) (*run, error) {
	enabled := m.settings.Get().Features.Mirrors
	if r := m.runs.Get(mirror.Name); r != nil && status.Describes(r.mirror, mirror) && enabled {
		return r, nil
	}
	m.runs.Stop(mirror.Name)
	if mirror.DeletionTimestamp != nil {
		return nil, m.placeFinalizers(ctx, mirror, nil)
	}
	cluster, err := m.identity.ClusterID(ctx)
	if err != nil {
		return nil, err
	}
	p, err := newPlan(mirror, cluster)
	if !enabled {
		err = requeue.Disabled("mirrors")
	}
	if err != nil {
		// With no run, nothing would ever let a deleted source go.
		return nil, cmp.Or(m.placeFinalizers(ctx, mirror, nil), err)
	}
	var guarded []v1alpha1.Target
	for _, s := range p.sources {
		if p.finalCopy > 0 {
			guarded = append(guarded, s.Target)
		}
	}
	if err := m.placeFinalizers(ctx, mirror, guarded); err != nil {
		return nil, err
	}
	return m.start(m.life, p), nil
}

// heedWatcher acts on the latest poll of the destination, and returns why it failed.
func (r *run) heedWatcher(now time.Time) error {
	seen := r.Watcher.Get(r.mirror.Name)
	if r.destination() == nil {
		if now.Sub(r.retriedAt) >= requeue.ProblemRetry {
			r.retriedAt = now
			r.Watcher.PollNow(r.mirror.Name)
		}
		return cmp.Or[error](seen.Err, errNotPolled)
	}
	if len(seen.Value.Changed) > 0 && !seen.Value.At.Equal(r.heededAt) {
		r.heededAt = seen.Value.At
		r.ledger.damaged(seen.Value.Changed)
	}
	if !slices.Equal(seen.Value.Unexpected, r.unexpected) {
		r.unexpected = seen.Value.Unexpected
		r.tendSoon()
	}
	return nil
}
