// Package enroll labels the pods that have opted in, which brings them into the operator's cache.
// The PDB reconciler takes the label off again, with everything else of ours.
package enroll

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

// Setup adds two controllers to mgr: one for pods with their own label, one for StatefulSets.
func Setup(mgr manager.Manager, s *podcache.Scope) error {
	meta, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	newEnroller := func() *enroller {
		return &enroller{client: mgr.GetClient(), scope: s, board: events.NewBoard(mgr.GetEventRecorder("holdfast"), "Enroll")}
	}
	// A pod made from another's manifest arrives with that pod's label.
	copied := predicate.NewPredicateFuncs(func(pod client.Object) bool { return !hold.Enrolled(pod) })
	err = builder.ControllerManagedBy(mgr).Named("enroll-pods").WithOptions(requeue.Options(8)).
		For(&corev1.Pod{}, builder.WithPredicates(copied)).
		WatchesRawSource(s.WaitingSource()).
		WatchesRawSource(settings.Source(s.Settings(), s.Waiting)).
		Complete(reconcile.Func(newEnroller().reconcilePod))
	if err != nil {
		return err
	}
	relabelled := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() || predicate.LabelChangedPredicate{}.Update(e)
	}}
	return builder.ControllerManagedBy(mgr).Named("enroll-sets").WithOptions(requeue.Options(4)).
		WatchesRawSource(s.SetSource(&handler.EnqueueRequestForObject{}, relabelled)).
		WatchesRawSource(&newPods{pods: meta.Resource(corev1.SchemeGroupVersion.WithResource("pods")), scope: s}).
		WatchesRawSource(settings.Source(s.Settings(), s.Sets)).
		Complete(reconcile.Func(newEnroller().reconcileSet))
}

type enroller struct {
	client client.Client
	scope  *podcache.Scope
	board  *events.Board
}

func (e *enroller) reconcilePod(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	// Live, because the main cache may still show the label that the side cache has seen go.
	pod, err := e.scope.LivePod(ctx, req.NamespacedName)
	if err != nil || pod == nil {
		e.board.Forget(req.NamespacedName)
		return reconcile.Result{}, err
	}
	e.optedIn(ctx, pod)
	return requeue.Result(ctx, e.enroll(ctx, pod))
}

func (e *enroller) reconcileSet(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	set, err := e.scope.Set(ctx, req.NamespacedName)
	if err != nil || set == nil {
		e.board.Forget(req.NamespacedName)
		return reconcile.Result{}, err
	}
	if !e.optedIn(ctx, set) {
		return reconcile.Result{}, nil
	}
	pods, err := e.scope.LivePodsOf(ctx, set)
	for i := range pods {
		if podErr := e.enroll(ctx, &pods[i]); podErr != nil {
			err = podErr // One pod's failure must not keep the rest unprotected.
		}
	}
	return requeue.Result(ctx, err)
}

// optedIn reads obj's protect label, and warns of a value that means nothing.
func (e *enroller) optedIn(ctx context.Context, obj client.Object) bool {
	on, err := hold.OptedIn(obj)
	var notices []events.Notice
	if err != nil {
		notices = append(notices, events.Notice{Warning: true, Reason: "InvalidLabel", Message: err.Error()})
	}
	e.board.Standing(ctx, obj, notices...)
	return on
}

func (e *enroller) enroll(ctx context.Context, pod *corev1.Pod) error {
	m, err := e.scope.Membership(ctx, pod)
	if err != nil || !m.Managed || pod.DeletionTimestamp != nil {
		return err
	}
	patch := podstatus.NewPatch(pod)
	patch.Label(hold.LabelPodUID, new(string(pod.UID)))
	return patch.Apply(ctx, e.client)
}
