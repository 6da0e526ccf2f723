// Package reaper carries out HeartbeatPolicies. One controller starts and stops the observation of
// each policy; another marks, unmarks and deletes the objects that the scanner publishes.
package reaper

import (
	"context"
	"errors"
	"unique"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

// Ref names an object of any kind.
type Ref struct {
	// Kind is interned, because a Ref is kept for every object.
	Kind unique.Handle[schema.GroupKind]
	types.NamespacedName
}

// Options is what the reaper needs from the rest of the operator.
type Options struct {
	Settings *settings.Store
	Kinds    *kinds.Client
	Scanner  *watchers.HeartbeatScanner[Ref]
	// Objects and Policies are the scanner's topics.
	Objects  *bus.Topic[Ref, Ref]
	Policies *bus.Topic[string, string]
	// Held returns the hold that deleting an object would break, or "" if there is none.
	Held  func(context.Context, schema.GroupKind, types.NamespacedName) (string, error)
	Clock clock.PassiveClock
}

// Setup adds both controllers to mgr. Observation ends with ctx.
func Setup(ctx context.Context, mgr manager.Manager, o Options) error {
	runs := &registry{}
	recorder := mgr.GetEventRecorder("holdfast")
	policies := &policyReconciler{Options: o, runCtx: ctx, client: mgr.GetClient(), runs: runs, recorder: events.NewRecorder(recorder, "Observe")}
	objects := &objectReconciler{Options: o, cached: mgr.GetClient(), live: mgr.GetAPIReader(), runs: runs, recorder: events.NewRecorder(recorder, "Reap")}

	byName := handler.TypedEnqueueRequestsFromMapFunc(requeue.Named)
	return errors.Join(
		builder.ControllerManagedBy(mgr).Named("heartbeat-policy").WithOptions(requeue.Options(4)).
			For(&v1alpha1.HeartbeatPolicy{}).
			WatchesRawSource(bus.MappedSource(o.Policies, "heartbeat-policy", byName)).
			WatchesRawSource(settings.Source(o.Settings, func(ctx context.Context) ([]v1alpha1.HeartbeatPolicy, error) {
				return listPolicies(ctx, mgr.GetClient())
			})).
			Complete(policies),
		builder.TypedControllerManagedBy[Ref](mgr).Named("reaper").WithOptions(requeue.TypedOptions[Ref](8)).
			WithLogConstructor(func(ref *Ref) logr.Logger {
				logger := mgr.GetLogger().WithValues("controller", "reaper")
				if ref == nil {
					return logger
				}
				return logger.WithValues("kind", ref.Kind.Value().String(), "namespace", ref.Namespace, "name", ref.Name)
			}).
			WatchesRawSource(o.Objects.Source("reaper")).
			Complete(objects),
	)
}

func listPolicies(ctx context.Context, reader client.Reader) ([]v1alpha1.HeartbeatPolicy, error) {
	var list v1alpha1.HeartbeatPolicyList
	err := reader.List(ctx, &list)
	return list.Items, err
}
