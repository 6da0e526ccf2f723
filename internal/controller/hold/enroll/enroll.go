// Package enroll labels the pods that have opted in, which brings them into the operator's cache.
// The PDB reconciler takes the label off again, with everything else of ours.
package enroll

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

const (
	// workers mostly wait for a write. A pod is not polled until that is done, so they must keep up with 50 new pods a
	// second even when a busy API server takes a second over each.
	workers = 64
	// pageSize and listsAtOnce are small, because a pod's annotations may take a quarter of a megabyte.
	pageSize    = 100
	listsAtOnce = 8
)

// Setup adds the controller to mgr. A request with no name stands for all the pods of its namespace.
func Setup(mgr manager.Manager, pods *podcache.Cache, clock clock.PassiveClock) error {
	meta, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	newRecorder := func() *events.Recorder { return events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Enroll") }
	e := &enroller{
		client: mgr.GetClient(), pods: meta.Resource(corev1.SchemeGroupVersion.WithResource("pods")), cache: pods,
		recorder: newRecorder(), clock: clock, seen: newSightings(), lists: semaphore.NewWeighted(listsAtOnce),
	}
	// A pod made from another's manifest arrives with that pod's label.
	copied := func(pod *podcache.Record) bool { return !pod.Enrolled() }
	b := pods.Watch(builder.ControllerManagedBy(mgr).Named("enroll-pods").WithOptions(requeue.Options(workers)), copied, copied).
		WatchesRawSource(pods.WaitingSource(e.seen.handler(e.recorder.Forget))).
		WatchesRawSource(&newPods{pods: e.pods, cache: pods, seen: e.seen}).
		WatchesRawSource(settings.Source(pods.Settings(), pods.Waiting)).
		WatchesRawSource(settings.Source(pods.Settings(), func(context.Context) ([]corev1.Pod, error) { return configuredNamespaces(pods), nil }))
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
	seen     *sightings
	lists    *semaphore.Weighted
}

func (e *enroller) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if req.Name == "" {
		return requeue.Result(ctx, e.enrollAll(ctx, req.Namespace))
	}
	pod, err := e.pod(ctx, req.NamespacedName)
	if err != nil || pod == nil {
		e.recorder.Forget(req.NamespacedName)
		return requeue.Result(ctx, err)
	}
	warnOfLabel(ctx, e.recorder, "", pod)
	return requeue.Result(ctx, e.enroll(ctx, pod))
}

// pod reads the API server only for a retry, or a request that no watch of unenrolled pods has made. The cache of
// enrolled pods would not do: it may still show our label after that has been removed.
func (e *enroller) pod(ctx context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	if seen := e.seen.take(key); seen != nil {
		return &corev1.Pod{ObjectMeta: seen.ObjectMeta}, nil
	}
	return e.cache.LivePod(ctx, key)
}

// enrollAll holds one page of pods at a time. One pod's failure must not keep the rest unprotected.
func (e *enroller) enrollAll(ctx context.Context, namespace string) (failures error) {
	if !e.cache.Watches(namespace) {
		return nil
	}
	if err := e.lists.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.lists.Release(1)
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
	if err != nil || !m.Managed || pod.DeletionTimestamp != nil || hold.Enrolled(pod) || e.seen.outdated(pod) {
		return err
	}
	// The scheduler and the kubelet write to a new pod at the same moment. If the pod has opted out since this version,
	// the PDB reconciler takes the label off again.
	patch := podstatus.NewPatch(pod).Unlocked()
	patch.Label(hold.LabelPodUID, new(string(pod.UID)))
	hold.SetInherited(patch, pod, m)
	hold.SetWatchedSince(patch, pod, e.clock.Now())
	if err := patch.Apply(ctx, e.client); err != nil {
		return client.IgnoreNotFound(err)
	}
	e.seen.enrolled(pod.UID, patch.Version())
	return nil
}

// warnOfLabel reports a protect label whose value means nothing.
func warnOfLabel(ctx context.Context, recorder *events.Recorder, kind string, obj client.Object) {
	var toRecord []events.Event
	if _, err := hold.ProtectionOf(kind, obj.GetLabels()); err != nil {
		toRecord = append(toRecord, hold.EventInvalidLabel(err))
	}
	recorder.RecordOngoing(ctx, obj, toRecord...)
}
