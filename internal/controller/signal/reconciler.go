package signal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/signal"
	"github.com/holdfast-operator/holdfast/watchers"
)

type reconciler struct {
	*Signals
	client   client.Client
	live     client.Reader
	index    *index
	recorder *events.Recorder
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	s := &v1alpha1.Signal{}
	if err := r.client.Get(ctx, req.NamespacedName, s); apierrors.IsNotFound(err) {
		return requeue.Result(ctx, r.forget(ctx, req.NamespacedName))
	} else if err != nil {
		return requeue.Result(ctx, err)
	}

	run, err := r.ensureRun(ctx, s)
	if run != nil {
		var wait time.Duration
		if wait, err = r.pass(ctx, s, run); err == nil {
			return requeue.Result(ctx, nil, wait)
		}
	}
	if problem := requeue.AsProblem(err); problem != nil {
		err = errors.Join(err, r.reportProblem(ctx, s, problem))
	}
	return requeue.Result(ctx, err)
}

// forget is for a Signal that is gone. If it still has a run, it lost its finalizer just before it was deleted.
func (r *reconciler) forget(ctx context.Context, key client.ObjectKey) error {
	if last := r.runs.Get(key.Name); last != nil {
		if err := r.undo(ctx, last.signal, signal.Nothing); err != nil {
			return err
		}
	}
	r.runs.Stop(key.Name)
	r.recorder.Forget(key)
	forgetMetrics(key.Name)
	return nil
}

// pass acts on the latest answer, and returns when to look again without an event, or zero.
func (r *reconciler) pass(ctx context.Context, s *v1alpha1.Signal, run *run) (time.Duration, error) {
	seen := observation{Err: run.sourceErr}
	if run.source != nil {
		if asked := s.Annotations[signal.AnnotationPoll]; asked != run.pollRequest {
			run.pollRequest = asked
			r.Watcher.PollNow(run)
		}
		seen = r.Watcher.Get(run)
	}
	switch err := run.view.err(); {
	case errors.Is(err, kinds.ErrNotSynced), err == nil && seen.State == watchers.Unknown && seen.Err == nil:
		return 0, nil // The first list or poll is on its way, and its end is an event.
	case err != nil:
		return 0, requeue.Waiting(signal.ReasonObservationBroken, "Effects stay as they are: "+err.Error())
	}

	var selection *signal.Selection
	if seen.State == watchers.Present {
		selection = &seen.Value.Selection
	}
	now := r.clock.Now()
	o, err := run.enforce(ctx, selection, now)
	switch {
	case errors.Is(err, errOutdated):
		return 0, nil // The cache is about to say so, and that is an event.
	case err != nil:
		return 0, err
	case o.more:
		return time.Millisecond, nil
	}
	timesOutAt, err := r.report(ctx, s, run, seen, o, now)
	return requeue.Until(now, o.retryAt, timesOutAt), err
}

// ensureRun returns the run for the Signal's current spec. There is none if the Signal is going away or has a Problem.
func (r *reconciler) ensureRun(ctx context.Context, s *v1alpha1.Signal) (*run, error) {
	if s.DeletionTimestamp != nil {
		return nil, r.shutDown(ctx, s)
	}
	if !r.settings.Get().Features.Signals {
		return nil, cmp.Or(r.shutDown(ctx, s), requeue.Disabled("signals"))
	}
	if current := r.runs.Get(s.Name); current != nil && status.Describes(current.signal, s) {
		// kubectl replace drops the finalizer, and leaves the generation as it is.
		if err := status.AddFinalizer(ctx, r.client, s, signal.Finalizer); err != nil {
			return nil, err
		}
		if !current.suspect() {
			return current, nil
		}
		if _, err := r.findKind(ctx, current.view.plan); requeue.AsProblem(err) == nil {
			return current, nil
		}
	}
	r.runs.Stop(s.Name)
	return r.start(ctx, s)
}

func (r *reconciler) start(ctx context.Context, s *v1alpha1.Signal) (*run, error) {
	plan, err := signal.NewPlan(s.Name, s.Spec)
	if err != nil {
		return nil, err
	}
	// A mistake in an edit must undo nothing, so this comes first.
	kind, err := r.findKind(ctx, plan)
	if err != nil {
		return nil, err
	}
	if earlier := s.Status.EffectsIn; earlier != nil && !plan.Covers(*earlier) {
		keep := signal.Nothing
		if earlier.GroupKind() == plan.Target.GroupKind() {
			keep = plan.Keep
		}
		if err := r.undo(ctx, s, keep); err != nil {
			return nil, err
		}
	}
	// The finalizer and the scope are stored before the first effect, so that no crash can leave one behind.
	if err := status.AddFinalizer(ctx, r.client, s, signal.Finalizer); err != nil {
		return nil, err
	}
	if err := r.recordScope(ctx, s, plan.Scope()); err != nil {
		return nil, err
	}
	writer := signal.Writer{Kinds: r.kinds, Kind: kind, Signal: s.Name, Written: plan.Effect.Keys(), Changed: r.announce(s.Name)}
	started := startRun(s, r.index.open(kind, plan), writer, r.live, r.network)
	r.runs.Add(s.Name, started)
	if started.source != nil {
		r.Watcher.PollNow(started)
	}
	return started, nil
}

func (r *reconciler) findKind(ctx context.Context, plan *signal.Plan) (kinds.Kind, error) {
	kind, err := r.kinds.Find(ctx, plan.Target.APIVersion, plan.Target.Kind)
	switch {
	case apierrors.IsServiceUnavailable(err):
		// An aggregated API can stay down for long while the Signal's own status can still be written.
		return kind, requeue.Waiting(signal.ReasonObservationBroken, "Effects stay as they are: "+err.Error())
	case err != nil:
		return kind, err
	case !kind.Namespaced && len(plan.Target.Namespaces) > 0:
		return kind, requeue.Invalid("spec.target.namespaces: %s is cluster-scoped, so remove the field", kind.Name)
	}
	return kind, r.kinds.Require(ctx, kind, plan.Target.Namespaces, signal.Verbs(kind, plan.Effect.Keys())...)
}

// shutDown undoes every effect, and then lets the Signal be deleted.
func (r *reconciler) shutDown(ctx context.Context, s *v1alpha1.Signal) error {
	r.runs.Stop(s.Name)
	if s.Status.EffectsIn != nil {
		if err := r.undo(ctx, s, signal.Nothing); err != nil {
			return err
		}
		if err := r.recordScope(ctx, s, nil); err != nil {
			return err
		}
	}
	return status.RemoveFinalizer(ctx, r.client, s, signal.Finalizer)
}

// undo takes all but keep off the objects in the recorded scope. It lists them live, since the index may not have
// our last writes yet. It never gives up, because a taint or a condition that is left goes on acting.
func (r *reconciler) undo(ctx context.Context, s *v1alpha1.Signal, keep signal.Want) error {
	scope := *s.Status.EffectsIn
	writer, keys, failure := signal.Leftovers(ctx, r.kinds, s.Name, scope, keep)
	writer.Changed = r.announce(s.Name)
	for _, err := range writer.WriteAll(ctx, keys, keep, r.clock.Now()) {
		failure = firstError(failure, err)
	}
	if failure == nil || ctx.Err() != nil {
		return failure
	}
	if apierrors.IsForbidden(failure) {
		if err := r.kinds.Require(ctx, writer.Kind, scope.Namespaces, signal.Verbs(writer.Kind, scope.Keys)...); err != nil {
			return err
		}
	}
	return requeue.Waiting(signal.ReasonUndoFailed, "An effect cannot be undone: "+failure.Error())
}

func (r *reconciler) recordScope(ctx context.Context, s *v1alpha1.Signal, scope *v1alpha1.EffectScope) error {
	before := s.DeepCopy()
	if s.Status.EffectsIn = scope; scope == nil {
		s.Status.Matched, s.Status.Selected, s.Status.Pending, s.Status.Affected, s.Status.Unmatched = 0, 0, 0, 0, 0
	}
	if err := status.Write(ctx, r.client, before, s); err != nil {
		return fmt.Errorf("record where effects may be: %w", err)
	}
	return nil
}

// announce returns the signal.Writer's Changed.
func (r *reconciler) announce(name string) func(context.Context, *unstructured.Unstructured, signal.Effect, signal.Effect) {
	return func(ctx context.Context, obj *unstructured.Unstructured, before, after signal.Effect) {
		countChange(name, len(after) > 0)
		r.recorder.Record(ctx, obj, changeEvent(name, obj, before, after))
	}
}
