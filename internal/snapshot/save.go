package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

// Draft is a snapshot that is ready to be stored.
type Draft struct {
	Source v1alpha1.SnapshotSource
	// Encoded is the Document, and Secrets the copies that it names.
	Encoded        []byte
	Secrets        []*corev1.Secret
	OnlyReferences bool
}

// Saved is the outcome of Save.
type Saved struct {
	Versions Versions
	// Wrote is false if everything was stored already.
	Wrote bool
	// Dropped is set if the previous snapshot used something that this one does not.
	Dropped bool
}

// Save makes draft the current snapshot, in place of head, which may be nil, and mends whatever of it is
// damaged. Parts and Secrets are named after their content and written first, and the one write to the
// head then switches over. So the snapshot is whole at every moment, wherever this is cut short.
func (s *Store) Save(ctx context.Context, head *v1alpha1.StateSnapshot, draft Draft, now time.Time) (Saved, error) {
	saved := Saved{Versions: Versions{}}
	if head != nil && head.Spec.FormatVersion > FormatVersion {
		return saved, fmt.Errorf("%w, in format %d, and is left as it is", ErrNewerFormat, head.Spec.FormatVersion)
	}
	want := &v1alpha1.StateSnapshot{ObjectMeta: s.meta(Name(s.Mirror, draft.Source), RoleCurrent), Spec: v1alpha1.StateSnapshotSpec{
		FormatVersion: FormatVersion, Source: draft.Source, TakenAt: v1alpha1.NewTimestamp(now),
		Checksum: Checksum(draft.Encoded), Size: int64(len(draft.Encoded)), OnlyReferences: draft.OnlyReferences,
	}}
	if head != nil && head.Spec.Checksum == want.Spec.Checksum {
		want.Spec.TakenAt = head.Spec.TakenAt
	}
	if err := s.saveContent(ctx, want, draft, &saved); err != nil {
		return saved, err
	}
	uses := slices.Sorted(maps.Keys(saved.Versions))
	summary, err := json.Marshal(Summary{Source: draft.Source, TakenAt: want.Spec.TakenAt, Size: want.Spec.Size, Uses: uses})
	if err != nil {
		return saved, err
	}
	want.Annotations = map[string]string{AnnotationSummary: string(summary)}

	if head == nil {
		return saved, s.write(ctx, want, false, &saved)
	}
	if head.Spec.Source.UID != draft.Source.UID {
		if err := s.setAside(ctx, head, now); err != nil {
			return saved, err
		}
	}
	before, _ := (&Item{metav1.PartialObjectMetadata{ObjectMeta: head.ObjectMeta}}).Summary()
	saved.Dropped = slices.ContainsFunc(before.Uses, func(name string) bool { return !slices.Contains(uses, name) })

	// Other people's labels and annotations stay.
	next := &v1alpha1.StateSnapshot{ObjectMeta: *head.ObjectMeta.DeepCopy(), Spec: want.Spec}
	next.Labels, next.Annotations = labels.Merge(next.Labels, want.Labels), labels.Merge(next.Annotations, want.Annotations)
	delete(next.Annotations, AnnotationDeletedAt)
	if equality.Semantic.DeepEqual(head.ObjectMeta, next.ObjectMeta) && sameSpec(head.Spec, next.Spec) {
		saved.Versions[head.Name] = head.ResourceVersion
		return saved, nil
	}
	return saved, s.write(ctx, next, true, &saved)
}

func sameSpec(a, b v1alpha1.StateSnapshotSpec) bool {
	same := bytes.Equal(a.Data, b.Data)
	a.Data, b.Data = nil, nil // Reflection would compare them byte by byte.
	return same && equality.Semantic.DeepEqual(a, b)
}

func (s *Store) saveContent(ctx context.Context, head *v1alpha1.StateSnapshot, draft Draft, saved *Saved) error {
	for _, secret := range draft.Secrets {
		if err := ensure(ctx, s, secret.DeepCopy(), &corev1.Secret{}, saved, func(have *corev1.Secret) bool { return s.secretName(have) == secret.Name }); err != nil {
			return err
		}
	}
	compressed, err := compress(draft.Encoded)
	if err != nil || len(compressed) <= partBytes {
		head.Spec.Data = compressed
		return err
	}
	for data := range slices.Chunk(compressed, partBytes) {
		name := fmt.Sprintf("part-%.20x", digest(s.Cluster, s.Mirror, string(data)))
		part := &v1alpha1.StateSnapshot{ObjectMeta: s.meta(name, RolePart), Spec: v1alpha1.StateSnapshotSpec{FormatVersion: FormatVersion, Data: data}}
		if err := ensure(ctx, s, part, &v1alpha1.StateSnapshot{}, saved, func(have *v1alpha1.StateSnapshot) bool { return bytes.Equal(have.Spec.Data, data) }); err != nil {
			return err
		}
		head.Spec.Parts = append(head.Spec.Parts, name)
	}
	return nil
}

// ensure stores an object that is named after its content, unless it is there and intact.
func ensure[T client.Object](ctx context.Context, s *Store, want, have T, saved *Saved, intact func(T) bool) error {
	found, err := s.get(ctx, want.GetName(), have)
	switch {
	case err != nil:
		return err
	case !found:
	case !intact(have):
		// It is of no use to anyone, and a Secret's type or immutability may forbid an update.
		uid, version := have.GetUID(), have.GetResourceVersion()
		if err := s.Client.Delete(ctx, have, client.Preconditions{UID: &uid, ResourceVersion: &version}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete damaged %s at the destination: %w", want.GetName(), abridged{err})
		}
	case labels.SelectorFromSet(want.GetLabels()).Matches(labels.Set(have.GetLabels())):
		saved.Versions[have.GetName()] = have.GetResourceVersion()
		return nil
	default:
		have.SetLabels(labels.Merge(have.GetLabels(), want.GetLabels()))
		return s.write(ctx, have, true, saved)
	}
	return s.write(ctx, want, false, saved)
}

func (s *Store) write(ctx context.Context, obj client.Object, exists bool, saved *Saved) (err error) {
	if exists {
		err = s.Client.Update(ctx, obj)
	} else {
		err = s.Client.Create(ctx, obj)
	}
	if _, secret := obj.(*corev1.Secret); secret && mayQuote(err) {
		err = apierrors.NewBadRequest("validation or admission there refused the Secret; the message is withheld, since it may quote the data")
	}
	if err != nil {
		return fmt.Errorf("write %s at the destination: %w", obj.GetName(), abridged{err})
	}
	saved.Wrote, saved.Versions[obj.GetName()] = true, obj.GetResourceVersion()
	return nil
}

// mayQuote reports whether err comes from something that has looked inside the object.
func mayQuote(err error) bool {
	return err != nil && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || strings.Contains(strings.ToLower(err.Error()), "admission"))
}

// setAside keeps the snapshot of a deleted object for its retention, now that a new one has its name.
func (s *Store) setAside(ctx context.Context, head *v1alpha1.StateSnapshot, now time.Time) error {
	aside := &v1alpha1.StateSnapshot{ObjectMeta: s.meta(fmt.Sprintf("%s-%.4x", head.Name, digest(head.Spec.Source.UID)), RoleReplaced), Spec: head.Spec}
	aside.Annotations = map[string]string{
		AnnotationSummary:   head.Annotations[AnnotationSummary],
		AnnotationDeletedAt: cmp.Or(head.Annotations[AnnotationDeletedAt], string(v1alpha1.NewTimestamp(now))),
	}
	return client.IgnoreAlreadyExists(s.write(ctx, aside, false, &Saved{Versions: Versions{}}))
}

// SetDeletedAt starts a snapshot's retention, or ends it if at is zero.
func (s *Store) SetDeletedAt(ctx context.Context, item *Item, at time.Time) error {
	before := item.DeepCopy()
	if delete(item.Annotations, AnnotationDeletedAt); !at.IsZero() {
		metav1.SetMetaDataAnnotation(&item.ObjectMeta, AnnotationDeletedAt, string(v1alpha1.NewTimestamp(at.Add(time.Second))))
	}
	if err := s.Client.Patch(ctx, &item.PartialObjectMetadata, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("annotate %s at the destination: %w", item.Name, abridged{err})
	}
	return nil
}
