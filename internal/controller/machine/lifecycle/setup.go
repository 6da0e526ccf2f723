// Package lifecycle launches Machines, follows their instances and terminates them. Start at Reconcile,
// which takes a slot and then runs the launcher, the follower or the terminator's four stages.
package lifecycle

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/machine/agentaccount"
	"github.com/holdfast-operator/holdfast/internal/machine/providerpool"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

// Options is what the controller needs from the rest of the operator.
type Options struct {
	Settings  *settings.Store
	Providers *providerpool.Pool
	Instances *watchers.InstanceWatcher
	// Topic is where Instances publishes.
	Topic    *bus.Topic[reconcile.Request, types.NamespacedName]
	Accounts agentaccount.Accounts
	Clock    clock.PassiveClock
}

// Setup adds the Machine controller to mgr, and two that clear away the Node claims and accounts of Machines that are gone.
func Setup(mgr manager.Manager, o Options) error {
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	r := newReconciler(o, mgr.GetClient(), mgr.GetAPIReader(), core.RESTClient(), events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Machine"))
	// A Provider's counts change with every Machine, and must not wake them all.
	usable := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() || len(e.ObjectOld.GetFinalizers()) != len(e.ObjectNew.GetFinalizers())
	}}
	return errors.Join(
		metrics.Registry.Register(collector{mgr.GetClient(), o.Clock}),
		builder.ControllerManagedBy(mgr).Named("machine").WithOptions(r.slots.options()).
			For(&v1alpha1.Machine{}).
			WatchesRawSource(source.Func(func(_ context.Context, queue requeue.Queue) error {
				r.slots.wake = queue.Add // Sources start before any worker does.
				return nil
			})).
			WatchesRawSource(o.Topic.Source("machine")).
			Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(r.machinesOfNode)).
			Watches(&v1alpha1.Provider{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, provider client.Object) []reconcile.Request {
				return r.requests(ctx, machine.ByProvider, provider.GetName())
			}), builder.WithPredicates(usable)).
			WatchesRawSource(settings.Source(o.Settings, func(ctx context.Context) ([]v1alpha1.Machine, error) { return machine.List(ctx, r.client) })).
			Complete(r),
		cleaner{client: r.client, live: r.live, settings: o.Settings, nodes: r.nodes, namespace: o.Accounts.Namespace}.setup(mgr),
	)
}

func newReconciler(o Options, c client.Client, live client.Reader, core rest.Interface, recorder *events.Recorder) *reconciler {
	nodes := nodeClaims{client: c, live: live, recorder: recorder}
	calls := instances{pool: o.Providers, settings: o.Settings, clock: o.Clock, nodes: nodes}
	drain := drainer{client: c, live: live, core: core, recorder: recorder, nodes: nodes}
	return &reconciler{
		client: c, live: live, settings: o.Settings, clock: o.Clock, recorder: recorder, accounts: o.Accounts, nodes: nodes,
		slots:    newSlots(o.Settings.Get().Machines.Workers),
		memories: memories{byKey: map[types.NamespacedName]*memory{}},
		launcher: launcher{live: live, settings: o.Settings, accounts: o.Accounts, instances: calls},
		follower: follower{drifted: o.Instances.Drifted, nodes: nodes, instances: calls},
		terminator: terminator{instances: calls, nodes: nodes, stages: []stage{
			releaseWaiter{o.Accounts, drain}, drain, instanceDeleter{calls}, nodeDeleter{c, nodes},
		}},
	}
}

func (r *reconciler) machinesOfNode(ctx context.Context, obj client.Object) []reconcile.Request {
	node := obj.(*corev1.Node)
	return append(r.requests(ctx, machine.ByUID, node.Labels[machine.LabelClaim]), r.requests(ctx, machine.ByProviderID, node.Spec.ProviderID)...)
}

func (r *reconciler) requests(ctx context.Context, index, value string) []reconcile.Request {
	found, err := machine.List(ctx, r.client, client.MatchingFields{index: value})
	if err != nil {
		log.FromContext(ctx).Error(err, "Could not look Machines up", "index", index)
	}
	return requeue.Requests(found)
}
