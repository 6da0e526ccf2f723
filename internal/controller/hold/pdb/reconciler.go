// Package pdb keeps one PodDisruptionBudget for each pod that is held, and records the hold on the pod.
package pdb

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
	"github.com/holdfast-operator/holdfast/watchers"
)

// causeEvery is how often a pod whose server cannot be reached is checked for a better explanation.
const causeEvery = 15 * time.Second

// Watcher is the part of the TTY watcher that the reconciler uses.
type Watcher interface {
	Get(*corev1.Pod) hold.Observation
	PollNow(*corev1.Pod)
	PollKey(reconcile.Request) bool
	Running() bool
}

// Reconciler is the PDBReconciler. Its requests name pods.
type Reconciler struct {
	client   client.Client
	live     client.Reader
	cache    *podcache.Cache
	watcher  Watcher
	recorder *events.Recorder
	held     *heldPods
	departed *utilcache.Expiring
	damper   damper
	clock    clock.PassiveClock
	webhooks bool
}

// Reconcile makes a pod's budget, conditions and annotations match what the watcher sees.
func (r *Reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	pod, err := r.pod(ctx, req.NamespacedName)
	if err != nil {
		return requeue.Result(ctx, err)
	}
	budgets, err := r.currentBudgets(ctx, req.NamespacedName, pod)
	if err != nil {
		return requeue.Result(ctx, err)
	}
	if pod == nil {
		r.forget(req.NamespacedName)
		return requeue.Result(ctx, nil)
	}
	membership, err := r.cache.Membership(ctx, pod)
	if err != nil {
		return requeue.Result(ctx, err)
	}
	facts, err := r.cache.MemberFacts(ctx, pod, membership, r.lastSeen, r.clock.Now())
	switch {
	case err != nil:
		return requeue.Result(ctx, err)
	case facts.OptedOut:
		return requeue.Result(ctx, r.withdraw(ctx, facts, budgets))
	case !hold.Enrolled(pod):
		return requeue.Result(ctx, nil) // The enroll controller's label triggers the next reconcile.
	}
	return r.reconcileHold(ctx, facts, membership, budgets)
}

func (r *Reconciler) lastSeen(_ context.Context, pod *corev1.Pod) hold.Observation {
	return r.watcher.Get(pod)
}

func (r *Reconciler) reconcileHold(ctx context.Context, facts hold.Facts, m hold.Membership, budgets []policyv1.PodDisruptionBudget) (reconcile.Result, error) {
	history := r.damper.of(facts)
	steadyAt := history.observe(facts, r.cache.Settings().Get().Watchers.TTY.Interval)
	facts.Flapping = facts.Now.Before(steadyAt)
	verdict, detailsAt := history.limitDetails(facts, hold.Decide(facts))

	// The budget is created or deleted before the pod's conditions change, so that whoever reads
	// them can rely on the budget being there, or gone.
	var budgetErr error
	if verdict.Held && r.usesBudgets(facts.Options) {
		var created bool
		if created, budgetErr = r.ensureBudget(ctx, facts.Pod, budgets, facts.Now); created {
			// The conditions are left to the next reconcile, which queues behind pods that still lack a budget.
			result, err := requeue.Result(ctx, nil, time.Second)
			result.Priority = new(protectedPriority)
			return result, err
		}
	} else if err := r.deleteBudgets(ctx, budgets); err != nil {
		return requeue.Result(ctx, err)
	}
	if verdict.Unsure && facts.Seen.Since.IsZero() {
		return requeue.Result(ctx, budgetErr) // The first observation triggers a reconcile. Until then the conditions stay as they are.
	}

	recordAt, err := r.record(ctx, facts, m, verdict)
	err = errors.Join(budgetErr, err, r.warn(ctx, facts, verdict, budgetErr))
	var refreshAt time.Time
	if slices.ContainsFunc(verdict.Sessions, func(s hold.ReportedSession) bool { return s.Kind == watchers.SessionBusy }) {
		refreshAt = facts.Now.Add(time.Minute) // The watcher does not announce a busy probe's new reason.
	}
	if c := podstatus.Condition(facts.Pod, hold.ConditionUnreachable); c != nil && trackerclient.Unreached(c.Message) {
		refreshAt = facts.Now.Add(causeEvery) // Nor does it announce a failing probe's new error.
	}
	if slices.ContainsFunc(budgets, overcounts) {
		refreshAt = facts.Now.Add(recountEvery)
	}
	return requeue.Result(ctx, err, requeue.Until(facts.Now, verdict.Expires, recordAt, refreshAt, steadyAt, detailsAt, r.retryFailed(facts, verdict)))
}

// usesBudgets overrules the setting when there is no webhook, since nothing would protect the pod.
func (r *Reconciler) usesBudgets(options hold.Options) bool {
	return options.Enforcement != settings.EnforceByWebhook || !r.webhooks
}
