package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/identity"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

const (
	// sweepDelay lets many deletions share one sweep.
	sweepDelay    = 3 * time.Second
	sweepInterval = time.Hour
)

// cleaner removes the accounts and Node claims of Machines that are gone, as after a finalizer was removed by hand.
type cleaner struct {
	client   client.Client
	live     client.Reader
	settings *settings.Store
	nodes    nodeClaims
	// namespace has the agents' accounts.
	namespace string
}

// setup adds a controller for the Nodes, and one that sweeps the accounts at start and after any Machine goes.
func (c cleaner) setup(mgr manager.Manager) error {
	nodesErr := builder.ControllerManagedBy(mgr).Named("machine-node").WithOptions(requeue.Options(1)).
		For(&corev1.Node{}, builder.WithPredicates(predicate.NewPredicateFuncs(hasClaim))).
		Watches(&v1alpha1.Machine{}, handler.Funcs{DeleteFunc: c.enqueueNodes}).
		Complete(reconcile.Func(c.freeNode))
	accountsErr := builder.ControllerManagedBy(mgr).Named("machine-account").WithOptions(requeue.Options(1)).
		WatchesRawSource(source.Func(func(_ context.Context, queue requeue.Queue) error {
			queue.Add(reconcile.Request{})
			return nil
		})).
		Watches(&v1alpha1.Machine{}, handler.Funcs{DeleteFunc: func(_ context.Context, _ event.DeleteEvent, queue requeue.Queue) {
			queue.AddAfter(reconcile.Request{}, sweepDelay)
		}}).
		Complete(reconcile.Func(c.sweep))
	return errors.Join(nodesErr, accountsErr)
}

// sweep deletes the agents' accounts whose Machine is gone. No owner reference can, since the two are in
// different namespaces. With none to delete it costs one list.
func (c cleaner) sweep(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	if !c.settings.Get().Features.Machines {
		return requeue.Result(ctx, nil, sweepInterval)
	}
	var accounts corev1.ServiceAccountList
	if err := c.live.List(ctx, &accounts, client.InNamespace(c.namespace), client.MatchingLabels{identity.LabelManagedBy: identity.Manager}); err != nil {
		return requeue.Result(ctx, fmt.Errorf("list the agents' accounts: %w", err))
	}
	var failures error
	for i := range accounts.Items {
		failures = errors.Join(failures, c.sweepAccount(ctx, &accounts.Items[i]))
	}
	return requeue.Result(ctx, failures, sweepInterval)
}

func (c cleaner) sweepAccount(ctx context.Context, account *corev1.ServiceAccount) error {
	uid, agents := strings.CutPrefix(account.Name, agentapi.AccountName(""))
	namespace, name, named := strings.Cut(account.Annotations[machine.AnnotationMachine], "/")
	if !agents || !named {
		return nil
	}
	if owners, err := machine.List(ctx, c.client, client.MatchingFields{machine.ByUID: uid}); err != nil || len(owners) > 0 {
		return err
	}
	m := &v1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	if err := client.IgnoreNotFound(c.live.Get(ctx, client.ObjectKeyFromObject(m), m)); err != nil || string(m.UID) == uid {
		return err
	}
	if err := c.client.Delete(ctx, account, client.Preconditions{UID: &account.UID}); err != nil {
		return client.IgnoreNotFound(err)
	}
	log.FromContext(ctx).Info("Deleted the account of a Machine that is gone", "account", account.Name, "machine", namespace+"/"+name)
	return nil
}

func (c cleaner) enqueueNodes(ctx context.Context, e event.DeleteEvent, queue requeue.Queue) {
	nodes, err := c.nodes.cached(ctx, machine.ByUID, string(e.Object.GetUID()))
	if err != nil {
		log.FromContext(ctx).Error(err, "Could not look Nodes up")
	}
	for _, request := range requeue.Requests(nodes) {
		queue.Add(request)
	}
}

// freeNode takes our marks off a Node whose Machine is gone, or whose claim an admin has withdrawn.
func (c cleaner) freeNode(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	node := &corev1.Node{}
	if err := c.client.Get(ctx, req.NamespacedName, node); err != nil || !hasClaim(node) {
		return requeue.Result(ctx, client.IgnoreNotFound(err))
	}
	claim := node.Labels[machine.LabelClaim]
	if owners, err := machine.List(ctx, c.client, client.MatchingFields{machine.ByUID: claim}); err != nil || len(owners) > 0 {
		return requeue.Result(ctx, err)
	}
	all, err := machine.List(ctx, c.live)
	if err != nil || slices.ContainsFunc(all, func(m v1alpha1.Machine) bool { return string(m.UID) == claim }) {
		return requeue.Result(ctx, err)
	}
	return requeue.Result(ctx, c.nodes.edit(ctx, node.Name, func(node *corev1.Node) {
		if node.Labels[machine.LabelClaim] == claim {
			machine.Unclaim(node)
		}
	}))
}
