// Package enroll labels the pods that have opted in, which brings them into the operator's cache.
// The PDB reconciler takes the label off again, with everything else of ours.
package enroll

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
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

// pageSize is small, because a pod's annotations may take a quarter of a megabyte.
const pageSize = 100

// Setup adds the controller to mgr. A request with no name stands for all the pods of its namespace.
func Setup(mgr manager.Manager, pods *podcache.Cache, clock clock.PassiveClock) error {
	meta, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	newRecorder := func() *events.Recorder { return events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Enroll") }
	e := &enroller{client: mgr.GetClient(), pods: meta.Resource(corev1.SchemeGroupVersion.WithResource("pods")), cache: pods, recorder: newRecorder(), clock: clock}
	// A pod made from another's manifest arrives with that pod's label.
	copied := predicate.NewPredicateFuncs(func(pod client.Object) bool { return !hold.Enrolled(pod) })
	b := builder.ControllerManagedBy(mgr).Named("enroll-pods").WithOptions(requeue.Options(8)).
		For(&corev1.Pod{}, builder.WithPredicates(copied)).
		WatchesRawSource(pods.WaitingSource()).
		WatchesRawSource(&newPods{pods: e.pods, cache: pods}).
		WatchesRawSource(settings.Source(pods.Settings(), pods.Waiting)).
		WatchesRawSource(settings.Source(pods.Settings(), func(ctx context.Context) ([]corev1.Pod, error) { return configuredNamespaces(ctx, pods) }))
	for _, kind := range pods.ParentKinds() {
		b = b.WatchesRawSource(pods.ParentSource(kind, parentHandler(kind, newRecorder())))
	}
	return b.Complete(e)
}

type enroller struct {
	client   client.Client
	pods     metadata.Getter
	cache    *podcache.Cache
	recorder *events.Recorder
	clock    clock.PassiveClock
}

func (e *enroller) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if req.Name == "" {
		return requeue.Result(ctx, e.enrollAll(ctx, req.Namespace))
	}
	// The pod is read live, because the main cache may still show our label after the side cache has seen it removed.
	pod, err := e.cache.LivePod(ctx, req.NamespacedName)
	if err != nil || pod == nil {
		e.recorder.Forget(req.NamespacedName)
		return requeue.Result(ctx, err)
	}
	warnOfLabel(ctx, e.recorder, "", pod)
	return requeue.Result(ctx, e.enroll(ctx, pod))
}

// enrollAll holds one page of pods at a time. One pod's failure must not keep the rest unprotected.
func (e *enroller) enrollAll(ctx context.Context, namespace string) (failures error) {
	if !e.cache.Watches(namespace) {
		return nil
	}
	pages := pager.ListPager{PageSize: pageSize, PageFn: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return e.pods.Namespace(namespace).List(ctx, options)
	}}
	err := pages.EachListItem(ctx, unenrolled(metav1.ListOptions{}), func(item runtime.Object) error {
		failures = errors.Join(failures, e.enroll(ctx, &corev1.Pod{ObjectMeta: item.(*metav1.PartialObjectMetadata).ObjectMeta}))
		return nil
	})
	return errors.Join(err, failures)
}

// enroll needs only pod's metadata. If the cache lacks a parent's label, its arrival brings the pod back here.
func (e *enroller) enroll(ctx context.Context, pod *corev1.Pod) error {
	m, err := e.cache.CachedMembership(ctx, pod)
	if err != nil || !m.Managed || pod.DeletionTimestamp != nil || hold.Enrolled(pod) {
		return err
	}
	patch := podstatus.NewPatch(pod)
	patch.Label(hold.LabelPodUID, new(string(pod.UID)))
	hold.SetInherited(patch, pod, m)
	hold.SetWatchedSince(patch, pod, e.clock.Now())
	return patch.Apply(ctx, e.client)
}

// warnOfLabel reports a protect label whose value means nothing.
func warnOfLabel(ctx context.Context, recorder *events.Recorder, kind string, obj client.Object) {
	var toRecord []events.Event
	if _, err := hold.ProtectionOf(kind, obj.GetLabels()); err != nil {
		toRecord = append(toRecord, hold.EventInvalidLabel(err))
	}
	recorder.RecordOngoing(ctx, obj, toRecord...)
}
