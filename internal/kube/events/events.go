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

// Notice is one Event.
type Notice struct {
	Warning bool
	Reason  string
	Message string
	// Related is the other object that the message names, if any.
	Related runtime.Object
}

// Board records Events and logs them. It is safe for concurrent use.
type Board struct {
	recorder events.EventRecorder
	action   string

	mu sync.Mutex
	// ongoing has the Events of each object's last call of Standing, by the object's name and kind.
	ongoing map[types.NamespacedName]map[schema.GroupKind]map[eventKey]bool
}

// eventKey includes the object's UID, so that a replacement with the same name gets its own Events.
type eventKey struct {
	uid             types.UID
	reason, message string
}

// NewBoard returns a Board whose Events carry that action. It serves typed objects of one kind, or
// unstructured objects of any number of kinds.
func NewBoard(recorder events.EventRecorder, action string) *Board {
	return &Board{recorder: recorder, action: action, ongoing: map[types.NamespacedName]map[schema.GroupKind]map[eventKey]bool{}}
}

// Post records that something has just happened to obj.
func (b *Board) Post(ctx context.Context, obj client.Object, n Notice) {
	kind := corev1.EventTypeNormal
	if n.Warning {
		kind = corev1.EventTypeWarning
	}
	message := plaintext.Line(n.Message, maxNote)
	log.FromContext(ctx).Info(n.Reason, "message", message)
	b.recorder.Eventf(obj, n.Related, kind, n.Reason, b.action, "%s", message)
}

// Standing takes every situation that obj is in now, and records those that the last call did not have.
func (b *Board) Standing(ctx context.Context, obj client.Object, notices ...Notice) {
	var kind schema.GroupKind
	// A typed object has its kind filled in when it comes from a cache, but not after a write or a live read.
	if _, ok := obj.(runtime.Unstructured); ok {
		kind = obj.GetObjectKind().GroupVersionKind().GroupKind()
	}
	current := map[eventKey]bool{}
	for _, n := range notices {
		current[eventKey{obj.GetUID(), n.Reason, n.Message}] = true
	}
	previous := b.swap(kind, client.ObjectKeyFromObject(obj), current)
	for _, n := range notices {
		if !previous[eventKey{obj.GetUID(), n.Reason, n.Message}] {
			b.Post(ctx, obj, n)
		}
	}
}

// Forget drops what is remembered under a name, once the object has gone. A controller of several kinds
// must use ForgetKind, since an object of another kind may have the same name.
func (b *Board) Forget(key types.NamespacedName) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.ongoing, key)
}

// ForgetKind drops what is remembered of one unstructured object.
func (b *Board) ForgetKind(kind schema.GroupKind, key types.NamespacedName) { b.swap(kind, key, nil) }

func (b *Board) swap(kind schema.GroupKind, key types.NamespacedName, current map[eventKey]bool) (previous map[eventKey]bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	byKind := b.ongoing[key]
	previous = byKind[kind]
	delete(byKind, kind)
	switch {
	case len(current) > 0 && byKind == nil:
		b.ongoing[key] = map[schema.GroupKind]map[eventKey]bool{kind: current}
	case len(current) > 0:
		byKind[kind] = current
	case len(byKind) == 0:
		delete(b.ongoing, key)
	}
	return previous
}
