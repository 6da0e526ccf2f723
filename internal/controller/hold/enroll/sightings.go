package enroll

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

// watchLag is how long after a write its pod's earlier versions are still expected. A later one costs one more write.
const watchLag = time.Minute

// sightings keeps the metadata that a watch has delivered until its pod's turn comes, so that enrolling needs no read.
type sightings struct {
	mu     sync.Mutex
	latest map[types.NamespacedName]*metav1.PartialObjectMetadata
	// written has the version that each enrolment made, by UID. A new pod changes several times in its first second,
	// and those versions arrive after the write.
	written *utilcache.Expiring
}

func newSightings() *sightings {
	return &sightings{latest: map[types.NamespacedName]*metav1.PartialObjectMetadata{}, written: utilcache.NewExpiring()}
}

// add keeps the later version, since two watches report a pod that has its own label.
func (s *sightings) add(pod *metav1.PartialObjectMetadata, queue requeue.Queue) {
	key := client.ObjectKeyFromObject(pod)
	s.mu.Lock()
	if other := s.latest[key]; other == nil || !before(pod.ResourceVersion, other.ResourceVersion) {
		s.latest[key] = pod
	}
	s.mu.Unlock()
	queue.Add(reconcile.Request{NamespacedName: key})
}

// take returns a pod's metadata once, or nil.
func (s *sightings) take(key types.NamespacedName) *metav1.PartialObjectMetadata {
	s.mu.Lock()
	defer s.mu.Unlock()
	pod := s.latest[key]
	delete(s.latest, key)
	return pod
}

func (s *sightings) enrolled(uid types.UID, version string) { s.written.Set(uid, version, watchLag) }

// outdated reports whether we have enrolled pod since this version of it.
func (s *sightings) outdated(pod metav1.Object) bool {
	version, found := s.written.Get(pod.GetUID())
	return found && before(pod.GetResourceVersion(), version.(string))
}

func before(a, b string) bool {
	order, _ := resourceversion.CompareResourceVersion(a, b) // It is 0 beside an error.
	return order < 0
}

// handler is for the pods that wait to be enrolled. One that leaves them has been enrolled, has opted out or is gone.
func (s *sightings) handler(left func(types.NamespacedName)) handler.TypedEventHandler[*metav1.PartialObjectMetadata, reconcile.Request] {
	return handler.TypedFuncs[*metav1.PartialObjectMetadata, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*metav1.PartialObjectMetadata], queue requeue.Queue) {
			s.add(e.Object, queue)
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*metav1.PartialObjectMetadata], queue requeue.Queue) {
			s.add(e.ObjectNew, queue)
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*metav1.PartialObjectMetadata], _ requeue.Queue) {
			left(client.ObjectKeyFromObject(e.Object))
		},
	}
}
