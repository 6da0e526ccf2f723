package mirror

import (
	"crypto/sha256"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

type sourceSink struct {
	*run
	index int
}

func (s sourceSink) Put(obj *unstructured.Unstructured) {
	s.ledger.put(object{s.index, kinds.KeyOf(obj)}, s.digest(obj))
}

// digest covers all that matters to the mirror, so that any other change costs nothing more.
func (s sourceSink) digest(obj *unstructured.Unstructured) [sha256.Size]byte {
	fields, _, err := s.sources[s.index].read(obj)
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(struct { // It was decoded from JSON.
		UID                                   types.UID
		Fields                                []snapshot.Field
		Unreadable, Deleting, Paused, Guarded bool
	}{obj.GetUID(), fields, err != nil, obj.GetDeletionTimestamp() != nil, snapshot.InOperation(obj), slices.Contains(obj.GetFinalizers(), sourceFinalizer(s.mirror.Name))})
	return [sha256.Size]byte(hash.Sum(nil))
}

func (s sourceSink) Remove(key types.NamespacedName) {
	s.ledger.remove(object{s.index, key})
	if s.finalCopy > 0 {
		s.enqueue(object{s.index, key}) // It may only have been relabelled, and still have our finalizer.
	}
	s.tendSoon()
}

func (s sourceSink) Synced() {
	s.announce()
	s.tendSoon()
}

func (s sourceSink) Broken(error) { s.announce() }

type referenceSink struct {
	*ledger
	kind referencedKind
}

func (s referenceSink) Put(obj *unstructured.Unstructured) {
	s.referenceChanged(reference{s.kind, kinds.KeyOf(obj)}, obj.GetResourceVersion())
}

func (s referenceSink) Remove(key types.NamespacedName) {
	s.referenceChanged(reference{s.kind, key}, "")
}

func (s referenceSink) Synced() {}

func (s referenceSink) Broken(error) { s.announce() }
