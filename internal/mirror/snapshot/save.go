package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

// ErrEmptied is a draft with only references, which must not replace a snapshot that has state.
var ErrEmptied = errors.New("its fields are empty")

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
	// LeftOver is set if there is now something to prune or retain.
	LeftOver bool
}

// saving is one call of Save.
type saving struct {
	*Store
	Saved
	now time.Time
}

// Save makes draft the current snapshot, in place of head, which may be nil, and mends whatever of it is
// damaged. Parts and Secrets are named after their content and written first, and the last write to the
// head then switches over. So the snapshot is whole at every moment, wherever this is cut short. Read
// head before the draft's state: a caller that is held up then gets a conflict, and undoes no later save.
func (s *Store) Save(ctx context.Context, head *v1alpha1.StateSnapshot, draft Draft, now time.Time) (Saved, error) {
	head = cmp.Or(head.DeepCopy(), s.placeholder(Name(s.Mirror, draft.Source)))
	hasState := head.Spec.Source != v1alpha1.SnapshotSource{}
	switch {
	case head.Spec.FormatVersion > FormatVersion:
		return Saved{}, fmt.Errorf("%w, in format %d, and is left as it is", ErrNewerFormat, head.Spec.FormatVersion)
	case draft.OnlyReferences && hasState && !head.Spec.OnlyReferences:
		return Saved{}, ErrEmptied
	}
	save := &saving{Store: s, Saved: Saved{Versions: Versions{}}, now: now}
	want, parts, err := save.layOut(head, draft)
	if err != nil {
		return Saved{}, err
	}
	before, _ := summaryOf(head)
	reserved, _ := reservationOf(head)
	after, _ := summaryOf(want)
	replaces := hasState && head.Spec.Source.UID != draft.Source.UID
	save.LeftOver = replaces || slices.ContainsFunc(slices.Concat(before.Uses, reserved.Names), func(name string) bool { return !slices.Contains(after.Uses, name) })

	err = s.reserve(ctx, head, after.Uses, now)
	if err == nil {
		err = save.content(ctx, head, draft.Secrets, parts)
	}
	if err == nil && replaces {
		err = save.setAside(ctx, head)
	}
	if err == nil {
		err = save.commit(ctx, head, want)
	}
	save.Versions[want.Name] = head.ResourceVersion
	return save.Saved, err
}

// layOut returns the snapshot that is to replace head, and its parts.
func (s *saving) layOut(head *v1alpha1.StateSnapshot, draft Draft) (want *v1alpha1.StateSnapshot, parts []*v1alpha1.StateSnapshot, err error) {
	want = &v1alpha1.StateSnapshot{ObjectMeta: s.meta(head.Name, RoleCurrent), Spec: v1alpha1.StateSnapshotSpec{
		FormatVersion: FormatVersion, Source: draft.Source, TakenAt: v1alpha1.NewTimestamp(s.now),
		Checksum: Checksum(draft.Encoded), Size: int64(len(draft.Encoded)), OnlyReferences: draft.OnlyReferences,
	}}
	if head.Spec.Checksum == want.Spec.Checksum {
		want.Spec.TakenAt = head.Spec.TakenAt
	}
	compressed, err := compress(draft.Encoded)
	if err != nil {
		return nil, nil, err
	}
	if len(compressed) <= partBytes {
		want.Spec.Data, compressed = compressed, nil
	}
	for data := range slices.Chunk(compressed, partBytes) {
		name := fmt.Sprintf("part-%.20x", digest(s.Cluster, s.Mirror, string(data)))
		parts = append(parts, &v1alpha1.StateSnapshot{ObjectMeta: s.meta(name, RolePart), Spec: v1alpha1.StateSnapshotSpec{FormatVersion: FormatVersion, Data: data}})
		want.Spec.Parts = append(want.Spec.Parts, name)
	}
	uses := slices.Clone(want.Spec.Parts)
	for _, secret := range draft.Secrets {
		uses = append(uses, secret.Name)
	}
	slices.Sort(uses)
	summary, err := json.Marshal(Summary{Source: draft.Source, TakenAt: want.Spec.TakenAt, Size: want.Spec.Size, Uses: slices.Compact(uses)})
	want.Annotations = map[string]string{AnnotationSummary: string(summary)}
	return want, parts, err
}

// content stores what head has reserved, at versions that no earlier decision to prune can delete.
func (s *saving) content(ctx context.Context, head *v1alpha1.StateSnapshot, secrets []*corev1.Secret, parts []*v1alpha1.StateSnapshot) error {
	for _, secret := range secrets {
		have := &corev1.Secret{}
		intact := func() bool { return s.secretName(have) == secret.Name }
		if err := s.ensure(ctx, secret.DeepCopy(), have, intact); err != nil {
			return err
		}
	}
	summary, _ := summaryOf(head)
	for _, part := range parts {
		if part = part.DeepCopy(); !slices.Contains(summary.Uses, part.Name) {
			part.Annotations = map[string]string{annotationSavedFor: head.ResourceVersion}
		}
		have := &v1alpha1.StateSnapshot{}
		intact := func() bool { return bytes.Equal(have.Spec.Data, part.Spec.Data) }
		if err := s.ensure(ctx, part, have, intact); err != nil {
			return err
		}
	}
	return nil
}

// ensure stores an object that is named after its content, unless it is there, intact, with want's
// labels and annotations and not marked unused. It reads what is there into have.
func (s *saving) ensure(ctx context.Context, want, have client.Object, intact func() bool) error {
	name := want.GetName()
	found, err := s.get(ctx, name, have)
	switch {
	case err != nil:
		return err
	case !found:
	case !intact():
		// It is of no use to anyone, and a Secret's type or immutability may forbid an update.
		if err := s.delete(ctx, have); err != nil {
			return err
		}
	case mergeMeta(have, want, annotationUnused):
		want = have
	default:
		s.Versions[name] = have.GetResourceVersion()
		return nil
	}
	if err := s.write(ctx, want); err != nil {
		return err
	}
	s.Wrote, s.Versions[name] = true, want.GetResourceVersion()
	return nil
}

// commit makes head as want, unless it is. It fails if the stored one has changed since head was read.
func (s *saving) commit(ctx context.Context, head, want *v1alpha1.StateSnapshot) error {
	if changed := mergeMeta(head, want, annotationReserved, AnnotationDeletedAt); !changed && sameSpec(head.Spec, want.Spec) {
		return nil
	}
	head.Spec, s.Wrote = want.Spec, true
	return s.write(ctx, head)
}

// mergeMeta drops some annotations from obj, gives it want's labels and annotations, and reports
// whether that changed anything. Other people's stay.
func mergeMeta(obj, want metav1.Object, drop ...string) (changed bool) {
	kept := labels.Merge(obj.GetAnnotations(), nil)
	for _, key := range drop {
		delete(kept, key)
	}
	newLabels, newAnnotations := labels.Merge(obj.GetLabels(), want.GetLabels()), labels.Merge(kept, want.GetAnnotations())
	changed = !labels.Equals(newLabels, obj.GetLabels()) || !labels.Equals(newAnnotations, obj.GetAnnotations())
	obj.SetLabels(newLabels)
	obj.SetAnnotations(newAnnotations)
	return changed
}

func sameSpec(a, b v1alpha1.StateSnapshotSpec) bool {
	same := bytes.Equal(a.Data, b.Data)
	a.Data, b.Data = nil, nil // Reflection would compare them byte by byte.
	return same && equality.Semantic.DeepEqual(a, b)
}

// setAside keeps the snapshot of a deleted object for its retention, now that a new one has its name.
func (s *saving) setAside(ctx context.Context, head *v1alpha1.StateSnapshot) error {
	want := &v1alpha1.StateSnapshot{ObjectMeta: s.meta(fmt.Sprintf("%s-%.4x", head.Name, digest(head.Spec.Source.UID)), RoleReplaced), Spec: head.Spec}
	want.Annotations = map[string]string{
		AnnotationSummary:   head.Annotations[AnnotationSummary],
		AnnotationDeletedAt: cmp.Or(head.Annotations[AnnotationDeletedAt], retentionStart(s.now)),
	}
	aside, err := s.Head(ctx, want.Name)
	if err != nil || (aside != nil && sameSpec(aside.Spec, head.Spec)) {
		return err
	}
	aside = cmp.Or(aside, s.placeholder(want.Name))
	summary, _ := summaryOf(head)
	if err := s.reserve(ctx, aside, summary.Uses, s.now); err != nil {
		return err
	}
	// If head still stands, its parts and Secrets were never unused, and so need no new versions.
	live, err := s.Head(ctx, head.Name)
	if err != nil {
		return err
	}
	if live == nil || live.ResourceVersion != head.ResourceVersion {
		return apierrors.NewConflict(v1alpha1.GroupVersion.WithResource("statesnapshots").GroupResource(), head.Name, errors.New("it has changed since it was read"))
	}
	return s.commit(ctx, aside, want)
}
