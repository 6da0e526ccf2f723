// Package events records Events for standing situations once, however often they are reconciled.
package events

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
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

// Board posts Events and logs them. It is safe for concurrent use.
type Board struct {
	recorder events.EventRecorder
	action   string

	mu       sync.Mutex
	standing map[types.NamespacedName]posted
}

type posted struct {
	uid      types.UID
	messages map[string]bool
}

// NewBoard returns a Board for objects of one kind, whose Events carry that action.
func NewBoard(recorder events.EventRecorder, action string) *Board {
	return &Board{recorder: recorder, action: action, standing: map[types.NamespacedName]posted{}}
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

// Standing takes everything that is true of obj now, and posts what was not true at the last call.
func (b *Board) Standing(ctx context.Context, obj client.Object, notices ...Notice) {
	key := client.ObjectKeyFromObject(obj)
	if len(notices) == 0 {
		b.Forget(key)
		return
	}
	now := posted{uid: obj.GetUID(), messages: map[string]bool{}}
	for _, n := range notices {
		now.messages[n.Message] = true
	}
	b.mu.Lock()
	before := b.standing[key]
	b.standing[key] = now
	b.mu.Unlock()

	for _, n := range notices {
		if before.uid != now.uid || !before.messages[n.Message] {
			b.Post(ctx, obj, n)
		}
	}
}

// Forget drops what is remembered of an object that has gone.
func (b *Board) Forget(key types.NamespacedName) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.standing, key)
}
