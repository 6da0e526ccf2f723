package reaper

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
)

// finalizer keeps a policy until its marks are cleared.
const finalizer = "holdfast.dev/marks"

// policyReconciler keeps one run going for each policy that can be carried out, and writes its status.
type policyReconciler struct {
	Options
	// runCtx ends the runs when the operator stops.
	runCtx   context.Context
	client   client.Client
	runs     *registry
	recorder *events.Recorder
}

func (r *policyReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	policy := &v1alpha1.HeartbeatPolicy{}
	switch err := r.client.Get(ctx, req.NamespacedName, policy); {
	case apierrors.IsNotFound(err):
		r.runs.Stop(req.Name)
		r.republish()
		r.recorder.Forget(req.NamespacedName)
		forgetMetrics(req.Name)
		return requeue.Result(ctx, nil)
	case err != nil:
		return requeue.Result(ctx, err)
	case policy.DeletionTimestamp != nil:
		return requeue.Result(ctx, r.shutDown(ctx, policy))
	}

	run, err := r.ensureRun(ctx, policy)
	problem := requeue.AsProblem(err)
	if err != nil && problem == nil {
		return requeue.Result(ctx, err)
	}
	if problem == nil {
		if err := r.followApproval(ctx, policy, run); err != nil {
			return requeue.Result(ctx, err)
		}
	}
	if err := r.report(ctx, policy, run, problem); err != nil {
		return requeue.Result(ctx, err)
	}
	if problem == nil && broken(run.fleet.Census()) {
		// Discovery can lag behind a CRD's deletion, so the cause of a failure may show only later.
		return requeue.Result(ctx, nil, requeue.ProblemRetry)
	}
	return requeue.Result(ctx, err)
}

// republish has every stale, marked or unreadable object reconciled, since a policy that matched it may have changed.
func (r *policyReconciler) republish() {
	for _, run := range r.runs.All() {
		run.fleet.Republish()
	}
}

// ensureRun returns the run for the policy's current spec, or the reason why there can be none.
func (r *policyReconciler) ensureRun(ctx context.Context, policy *v1alpha1.HeartbeatPolicy) (*run, error) {
	if !r.Settings.Get().Features.Heartbeats {
		return nil, cmp.Or(r.shutDown(ctx, policy), requeue.Disabled("heartbeats"))
	}
	current := r.runs.Get(policy.Name)
	if current != nil && status.Describes(current.policy, policy) {
		return current, r.recheck(ctx, current)
	}

	r.runs.Stop(policy.Name)
	if policy.Status.ObservedGeneration != policy.Generation {
		if err := r.clearMarks(ctx, policy, nil); err != nil {
			return nil, err
		}
		defer r.republish()
	}
	p, err := newPlan(ctx, r.Kinds, policy)
	if err != nil {
		return nil, err
	}
	if policy.Status.MarksIn != nil && p.selector != "" {
		// An object that lost its labels while the operator was down is outside the new watch, and would stay marked.
		if err := r.clearMarks(ctx, policy, &policy.Spec.Target); err != nil {
			return nil, err
		}
	}
	// The finalizer and marksIn are stored before the first mark, so that no crash can leave a mark behind.
	if err := status.AddFinalizer(ctx, r.client, policy, finalizer); err != nil {
		return nil, err
	}
	if err := r.recordMarksIn(ctx, policy, &v1alpha1.Target{KindReference: policy.Spec.Target.KindReference, Namespaces: policy.Spec.Target.Namespaces}); err != nil {
		return nil, err
	}
	started := startRun(r.runCtx, r.Options, p)
	r.runs.Add(policy.Name, started)
	return started, nil
}

// recheck looks for a cause when a run is failing, and stops it if that is a missing kind or permission.
func (r *policyReconciler) recheck(ctx context.Context, current *run) error {
	if !current.denied.Swap(false) && !broken(current.fleet.Census()) {
		return nil
	}
	_, err := newPlan(ctx, r.Kinds, current.policy)
	if problem := requeue.AsProblem(err); problem != nil && problem.Reason != heartbeat.ReasonObservationBroken {
		r.runs.Stop(current.policy.Name)
		return err
	}
	return nil
}

// shutDown stops the policy, clears its marks and lets it be deleted.
func (r *policyReconciler) shutDown(ctx context.Context, policy *v1alpha1.HeartbeatPolicy) error {
	r.runs.Stop(policy.Name)
	if err := r.clearMarks(ctx, policy, nil); err != nil {
		return err
	}
	if err := r.recordMarksIn(ctx, policy, nil); err != nil {
		return err
	}
	return status.RemoveFinalizer(ctx, r.client, policy, finalizer)
}

func (r *policyReconciler) recordMarksIn(ctx context.Context, policy *v1alpha1.HeartbeatPolicy, target *v1alpha1.Target) error {
	before := policy.DeepCopy()
	policy.Status.MarksIn = target
	if err := status.Write(ctx, r.client, before, policy); err != nil {
		return fmt.Errorf("record where marks may be: %w", err)
	}
	return nil
}

// clearMarks removes the policy's marks from wherever its status says that they may be, except from
// objects that keep, if set, selects. It gives up with an Event if we may no longer touch them: a
// leftover mark deletes nothing, and must not make the policy undeletable.
func (r *policyReconciler) clearMarks(ctx context.Context, policy *v1alpha1.HeartbeatPolicy, keep *v1alpha1.Target) error {
	where := policy.Status.MarksIn
	if where == nil {
		return nil
	}
	unmark := func(obj *metav1.PartialObjectMetadata) bool {
		mark, _ := heartbeat.ReadMark(obj)
		if mark.Policy != policy.Name || obj.DeletionTimestamp != nil || (keep != nil && keep.Matches(where.GroupKind(), obj)) {
			return false
		}
		delete(obj.Annotations, heartbeat.AnnotationMark)
		return true
	}
	err := r.Kinds.Sweep(ctx, where.APIVersion, where.Kind, where.Namespaces, unmark)
	if kinds.Refused(err) {
		r.recorder.Record(ctx, policy, marksLeftEvent(where.Kind, err))
	} else if err != nil {
		return fmt.Errorf("clear the marks on objects of kind %s: %w", where.Kind, err)
	}
	return nil
}
