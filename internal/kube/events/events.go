// Package events records Kubernetes Events. An Event about a lasting situation is recorded once, however often
// the object is reconciled meanwhile.
package events

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

// maxNote is the API server's limit on an Event's message.
const maxNote = 1024

// Event is the content of one Kubernetes Event.
type Event struct {
	Warning bool
	Reason  string
	Message string
	// Related is the other object that the message names, if any.
	Related runtime.Object
}

// Recorder records Events and logs them. It is safe for concurrent use.
type Recorder struct {
	sink   events.EventRecorder
	action string

	mu sync.Mutex
	// ongoing has the Events of each object's last call of RecordOngoing.
	ongoing map[objectKey]map[eventKey]bool
}

// objectKey has no kind for a typed object.
type objectKey struct {
	kind schema.GroupKind
	name types.NamespacedName
}

// eventKey includes the object's UID, so that a replacement with the same name gets its own Events.
type eventKey struct {
	uid             types.UID
	reason, message string
}

// NewRecorder returns a Recorder whose Events carry that action. It serves typed objects of one kind, or
// unstructured objects of any number of kinds.
func NewRecorder(sink events.EventRecorder, action string) *Recorder {
	return &Recorder{sink: sink, action: action, ongoing: map[objectKey]map[eventKey]bool{}}
}

// Record records that something has just happened to obj.
func (r *Recorder) Record(ctx context.Context, obj client.Object, e Event) {
	kind := corev1.EventTypeNormal
	if e.Warning {
		kind = corev1.EventTypeWarning
	}
	message := plaintext.Line(e.Message, maxNote)
	log.FromContext(ctx).Info(e.Reason, "message", message)
	r.sink.Eventf(obj, e.Related, kind, e.Reason, r.action, "%s", message)
}

// RecordOngoing takes every situation that obj is in now, and records those that the last call did not have.
func (r *Recorder) RecordOngoing(ctx context.Context, obj client.Object, all ...Event) {
	key := objectKey{name: client.ObjectKeyFromObject(obj)}
	// A typed object has its kind filled in when it comes from a cache, but not after a write or a live read.
	if _, ok := obj.(runtime.Unstructured); ok {
		key.kind = obj.GetObjectKind().GroupVersionKind().GroupKind()
	}
	current := map[eventKey]bool{}
	for _, e := range all {
		current[eventKey{obj.GetUID(), e.Reason, e.Message}] = true
	}
	previous := r.swap(key, current)
	for _, e := range all {
		if !previous[eventKey{obj.GetUID(), e.Reason, e.Message}] {
			r.Record(ctx, obj, e)
		}
	}
}

// Forget drops what is remembered of a typed object, once it has gone.
func (r *Recorder) Forget(name types.NamespacedName) { r.swap(objectKey{name: name}, nil) }

// ForgetKind is Forget for an unstructured object, whose name an object of another kind may share.
func (r *Recorder) ForgetKind(kind schema.GroupKind, name types.NamespacedName) {
	r.swap(objectKey{kind, name}, nil)
}

func (r *Recorder) swap(key objectKey, current map[eventKey]bool) (previous map[eventKey]bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	previous = r.ongoing[key]
	delete(r.ongoing, key)
	if len(current) > 0 {
		r.ongoing[key] = current
	}
	return previous
}
