package mirror

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

// maxReferencedKinds bounds the watches that the authors of source objects can make us open.
const maxReferencedKinds = 64

// followReferences starts to watch a referenced kind the first time that it is needed.
func (r *run) followReferences(ctx context.Context, ref referencedKind) (kinds.Kind, error) {
	r.state.Lock()
	f, started := r.referenced[ref]
	r.state.Unlock()
	if started {
		return f.kind, nil
	}
	namespaces := r.sources[ref.source].Namespaces
	kind, err := r.kinds.Find(ctx, ref.apiVersion, ref.kind)
	if err == nil && !kind.Namespaced {
		err = requeue.Waiting("InvalidReference", "it refers to a "+ref.kind+", which is not in any namespace")
	}
	if err == nil {
		err = r.kinds.Require(ctx, kind, namespaces, "get", "list", "watch")
	}
	if err != nil {
		return kind, err
	}

	r.state.Lock()
	defer r.state.Unlock()
	if _, started := r.referenced[ref]; !started {
		if len(r.referenced) >= maxReferencedKinds {
			return kind, requeue.Waiting("InvalidReference", fmt.Sprintf("the mirror's objects refer to more than %d kinds", maxReferencedKinds))
		}
		r.referenced[ref] = followed{kind, r.kinds.FollowVersions(r.ctx, kind, namespaces, referenceSink{r.ledger, ref})}
	}
	return kind, nil
}

// referencesErr is why changes to some referenced kind are not being seen, or nil.
func (r *run) referencesErr() (first error) {
	r.state.Lock()
	defer r.state.Unlock()
	for _, f := range r.referenced {
		if err := f.feed.Err(); err != nil && !errors.Is(err, kinds.ErrNotSynced) && (first == nil || err.Error() < first.Error()) {
			first = err
		}
	}
	return first
}
