package reaper

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
)

// finalizer keeps a policy until its marks are cleared.
const finalizer = "holdfast.dev/marks"

type policyReconciler struct {
	Options
	// life ends the runs when the operator stops.
	life   context.Context
	client client.Client
	runs   *registry
	board  *events.Board
}

func (r *policyReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	policy := &v1alpha1.HeartbeatPolicy{}
	if err := r.client.Get(ctx, req.NamespacedName, policy); err != nil {
		if client.IgnoreNotFound(err) != nil {
			return reconcile.Result{}, err
		}
		r.runs.Stop(req.Name)
		r.runs.republish()
		r.board.Forget(req.NamespacedName)
		forgetMetrics(req.Name)
		return reconcile.Result{}, nil
	}
	if policy.DeletionTimestamp != nil {
		return requeue.Result(ctx, r.retire(ctx, policy))
	}

	run, err := r.ensureRun(ctx, policy)
	problem := requeue.AsProblem(err)
	if err != nil && problem == nil {
		return requeue.Result(ctx, err)
	}
	if err := r.report(ctx, policy, run, problem); err != nil {
		return requeue.Result(ctx, err)
	}
	switch {
	case problem != nil:
		return reconcile.Result{RequeueAfter: problem.RetryAfter}, nil
	case run.failing():
		// Discovery can lag behind a CRD's deletion, so the cause of a failure may show only later.
		return reconcile.Result{RequeueAfter: requeue.ProblemRetry}, nil
	}
	return reconcile.Result{}, nil
}

// ensureRun returns the run for the policy's current spec, or the reason why there can be none.
func (r *policyReconciler) ensureRun(ctx context.Context, policy *v1alpha1.HeartbeatPolicy) (*run, error) {
	if !r.Settings.Get().Features.Heartbeats {
		return nil, cmp.Or(r.retire(ctx, policy), requeue.Disabled("heartbeats"))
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
		defer r.runs.republish()
	}
	p, err := newPlan(ctx, r.Kinds, policy)
	if err != nil {
		return nil, err
	}
	if policy.Status.MarksIn != nil && p.selector != "" {
		// An object that was relabelled while nobody watched will never be reported to us.
		if err := r.clearMarks(ctx, policy, &policy.Spec.Target); err != nil {
			return nil, err
		}
	}
	// Both are stored before the first mark, so that no crash can orphan one.
	if err := status.AddFinalizer(ctx, r.client, policy, finalizer); err != nil {
		return nil, err
	}
	if err := r.recordMarksIn(ctx, policy, &v1alpha1.Target{KindReference: policy.Spec.Target.KindReference, Namespaces: policy.Spec.Target.Namespaces}); err != nil {
		return nil, err
	}
	started := startRun(r.life, r.Options, p)
	r.runs.Add(policy.Name, started)
	return started, nil
}

// recheck looks for a cause when a run is failing, and stops it if that is a missing kind or permission.
func (r *policyReconciler) recheck(ctx context.Context, current *run) error {
	if !current.denied.Swap(false) && !current.failing() {
		return nil
	}
	_, err := newPlan(ctx, r.Kinds, current.policy)
	if problem := requeue.AsProblem(err); problem != nil && problem.Reason != reasonBroken {
		r.runs.Stop(current.policy.Name)
		return err
	}
	return nil
}

// retire stops the policy, clears its marks and lets it be deleted.
func (r *policyReconciler) retire(ctx context.Context, policy *v1alpha1.HeartbeatPolicy) error {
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
	if equality.Semantic.DeepEqual(policy.Status.MarksIn, target) {
		return nil
	}
	before := policy.DeepCopy()
	policy.Status.MarksIn = target
	if err := status.Write(ctx, r.client, before, policy); err != nil {
		return fmt.Errorf("record where marks may be: %w", err)
	}
	return nil
}
