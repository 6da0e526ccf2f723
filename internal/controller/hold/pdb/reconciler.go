// Package pdb keeps one PodDisruptionBudget for each pod that is held, and records the hold on the pod.
package pdb

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

// Watcher is the part of the TTYWatcher that the reconciler uses.
type Watcher interface {
	Get(*corev1.Pod) hold.Observation
	PollNow(*corev1.Pod)
}

// Reconciler is the PDBReconciler. Its requests name pods.
type Reconciler struct {
	client   client.Client
	live     client.Reader
	scope    *podcache.Scope
	watcher  Watcher
	board    *events.Board
	held     *heldPods
	clock    clock.PassiveClock
	webhooks bool
}

// Reconcile makes a pod's budget and record match what the watcher sees.
func (r *Reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	pod, err := r.scope.Pod(ctx, req.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	budgets, err := r.currentBudgets(ctx, req.NamespacedName, pod)
	if err != nil {
		return requeue.Result(ctx, err)
	}
	if pod == nil {
		r.forget(req.NamespacedName)
		return reconcile.Result{}, nil
	}
	membership, err := r.scope.ConfirmedMembership(ctx, pod)
	switch {
	case err != nil:
		return reconcile.Result{}, err
	case !membership.Managed:
		return requeue.Result(ctx, r.withdraw(ctx, pod, budgets))
	case !hold.Enrolled(pod):
		return reconcile.Result{}, nil // Enrolment brings us back.
	}
	return r.reconcileHold(ctx, pod, r.scope.Options(pod, membership), budgets)
}

func (r *Reconciler) reconcileHold(ctx context.Context, pod *corev1.Pod, options hold.Options, budgets []policyv1.PodDisruptionBudget) (reconcile.Result, error) {
	facts := hold.Facts{Pod: pod, Options: options, Seen: r.watcher.Get(pod), HasBudget: len(budgets) > 0, Now: r.clock.Now()}
	verdict := hold.Decide(facts)

	// The budget comes first either way: it is what protects, and the record may then be trusted.
	var budgetErr error
	if verdict.Held && r.usesBudgets(options) {
		var created bool
		if created, budgetErr = r.ensureBudget(ctx, pod, budgets); created {
			// The new budget brings us back for the record, behind the pods that still lack theirs.
			return reconcile.Result{RequeueAfter: time.Second, Priority: new(protectedPriority)}, nil
		}
	} else if err := r.deleteBudgets(ctx, budgets); err != nil {
		return requeue.Result(ctx, err)
	}
	if verdict.Unsure && facts.Seen.Since.IsZero() {
		r.watcher.PollNow(pod) // Its answer brings us back; until then the record stands.
		return requeue.Result(ctx, budgetErr)
	}

	recordAt, err := r.record(ctx, facts, verdict)
	if err = errors.Join(budgetErr, err, r.warn(ctx, facts, verdict, budgetErr)); err != nil {
		return requeue.Result(ctx, err)
	}
	var refreshAt time.Time
	if slices.ContainsFunc(verdict.Sessions, func(s hold.ReportedSession) bool { return s.Kind == watchers.SessionBusy }) {
		refreshAt = facts.Now.Add(time.Minute) // The watcher does not announce a busy probe's new reason.
	}
	if slices.ContainsFunc(budgets, overcounts) {
		refreshAt = facts.Now.Add(recountEvery)
	}
	return requeue.Result(ctx, nil, requeue.Until(facts.Now, verdict.Expires, recordAt, refreshAt))
}

// usesBudgets overrules the setting when there is no webhook, since nothing would protect the pod.
func (r *Reconciler) usesBudgets(options hold.Options) bool {
	return options.Enforcement != settings.EnforceByWebhook || !r.webhooks
}
