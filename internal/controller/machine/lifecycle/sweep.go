package lifecycle

import (
	"context"
	"errors"
	"fmt"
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
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/identity"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/machine"
)

const (
	// sweepDelay lets many deletions share one sweep.
	sweepDelay    = 3 * time.Second
	sweepInterval = time.Hour
)

// addSweeper sweeps at start, and after any Machine goes.
func (r *reconciler) addSweeper(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("machine-account").WithOptions(requeue.Options(1)).
		WatchesRawSource(source.Func(func(_ context.Context, queue requeue.Queue) error {
			queue.Add(reconcile.Request{})
			return nil
		})).
		Watches(&v1alpha1.Machine{}, handler.Funcs{DeleteFunc: func(_ context.Context, _ event.DeleteEvent, queue requeue.Queue) {
			queue.AddAfter(reconcile.Request{}, sweepDelay)
		}}).
		Complete(reconcile.Func(r.sweep))
}

// sweep deletes the agents' accounts whose Machine is gone, as after its finalizer was removed by hand.
// No owner reference can, since the two are in different namespaces. With none to delete it costs one list.
func (r *reconciler) sweep(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	again := reconcile.Result{RequeueAfter: sweepInterval}
	if !r.Settings.Get().Features.Machines {
		return again, nil
	}
	var accounts corev1.ServiceAccountList
	if err := r.live.List(ctx, &accounts, client.InNamespace(r.Accounts.Namespace), client.MatchingLabels{identity.LabelManagedBy: identity.Manager}); err != nil {
		return reconcile.Result{}, fmt.Errorf("list the agents' accounts: %w", err)
	}
	var failures error
	for i := range accounts.Items {
		failures = errors.Join(failures, r.sweepAccount(ctx, &accounts.Items[i]))
	}
	if failures != nil {
		return reconcile.Result{}, failures
	}
	return again, nil
}

func (r *reconciler) sweepAccount(ctx context.Context, account *corev1.ServiceAccount) error {
	uid, agents := strings.CutPrefix(account.Name, agentapi.AccountName(""))
	namespace, name, named := strings.Cut(account.Annotations[machine.AnnotationMachine], "/")
	if !agents || !named {
		return nil
	}
	if owners, err := machine.List(ctx, r.client, client.MatchingFields{machine.ByUID: uid}); err != nil || len(owners) > 0 {
		return err
	}
	m := &v1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	if err := client.IgnoreNotFound(r.live.Get(ctx, client.ObjectKeyFromObject(m), m)); err != nil || string(m.UID) == uid {
		return err
	}
	if err := r.client.Delete(ctx, account, client.Preconditions{UID: &account.UID}); err != nil {
		return client.IgnoreNotFound(err)
	}
	log.FromContext(ctx).Info("Deleted the account of a Machine that is gone", "account", account.Name, "machine", namespace+"/"+name)
	return nil
}
