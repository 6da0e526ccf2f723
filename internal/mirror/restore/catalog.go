package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

// Entry is a snapshot as a listing describes it. Nothing in it has been verified.
type Entry struct {
	Snapshot string                  `json:"snapshot"`
	Mirror   string                  `json:"mirror"`
	Role     string                  `json:"role"`
	Source   v1alpha1.SnapshotSource `json:"source"`
	TakenAt  time.Time               `json:"takenAt"`
	Size     int64                   `json:"size"`
	// DeletedAt is when the source was found to be gone.
	DeletedAt time.Time `json:"deletedAt,omitzero"`
}

// Destination is where snapshots are read from.
type Destination struct {
	Client    client.Client
	Namespace string
}

// List returns a mirror's snapshots from every cluster, or every mirror's if mirror is empty, newest first.
func (d Destination) List(ctx context.Context, mirror string) (entries []Entry, err error) {
	store := &snapshot.Store{Client: d.Client, Namespace: d.Namespace, Mirror: mirror}
	items, err := store.List(ctx)
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		if role := item.Role(); role == snapshot.RoleCurrent || role == snapshot.RoleReplaced {
			entries = append(entries, describe(ctx, store, item))
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(b.TakenAt.Compare(a.TakenAt), cmp.Compare(a.Snapshot, b.Snapshot)) })
	return entries, nil
}

func describe(ctx context.Context, store *snapshot.Store, item snapshot.Item) Entry {
	summary, ok := item.Summary()
	if !ok {
		// The summary is only a copy, so its loss must not hide a snapshot. One that cannot be read
		// either must not hide the others, and its restore says why.
		summary.Source.Cluster = item.Labels[snapshot.LabelCluster]
		if head, _ := store.Head(ctx, item.Name); head != nil && head.Spec.Source.Name != "" {
			summary = snapshot.Summary{Source: head.Spec.Source, TakenAt: head.Spec.TakenAt, Size: head.Spec.Size}
		}
	}
	return Entry{
		Snapshot: item.Name, Mirror: item.Labels[snapshot.LabelMirror], Role: item.Role(), Source: summary.Source,
		TakenAt: summary.TakenAt.Time(), Size: summary.Size, DeletedAt: item.DeletedAt(),
	}
}

// load reads and verifies a snapshot. A running mirror may replace it meanwhile, which is not damage.
func (d Destination) load(ctx context.Context, e Entry) (content snapshot.Content, err error) {
	store := snapshot.Store{Client: d.Client, Namespace: d.Namespace, Mirror: e.Mirror, Cluster: e.Source.Cluster}
	for tried, attempt := "", 0; attempt < 5; attempt++ {
		head, headErr := store.Head(ctx, e.Snapshot)
		switch {
		case headErr != nil:
			return content, headErr
		case head == nil:
			return content, fmt.Errorf("snapshot %s has just been deleted", e.Snapshot)
		case head.ResourceVersion == tried:
			return content, err
		case head.Spec.Source != e.Source:
			return content, fmt.Errorf("snapshot %s holds another object's state than was listed", e.Snapshot)
		}
		if content, err = store.Load(ctx, head); err == nil {
			break
		}
		tried = head.ResourceVersion
	}
	return content, err
}

// Identify returns a cluster's ID and when it was made.
func Identify(ctx context.Context, cluster client.Reader) (id string, created time.Time, err error) {
	var system corev1.Namespace
	if err := cluster.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return "", created, fmt.Errorf("read this cluster's ID, or else pass an ID with --source-cluster: %w", err)
	}
	return string(system.UID), system.CreationTimestamp.Time, nil
}

// ChooseCluster returns the ID of the cluster, among those of entries, to restore from. asked is an ID,
// ThisCluster or empty. It writes nothing.
func (r *Restorer) ChooseCluster(ctx context.Context, entries []Entry, asked string) (id string, err error) {
	var target targetCluster
	clusters := clustersOf(entries)
	if asked == ThisCluster || (asked == "" && len(clusters) > 1) {
		if target.id, target.created, err = Identify(ctx, r.Cluster); err != nil {
			return "", err
		}
	}
	if other, pair := target.other(clusters); pair && asked == "" {
		trial := Restorer{Cluster: r.Cluster, From: r.From, DryRun: true}
		target.upToDate = !slices.ContainsFunc(entries, func(e Entry) bool {
			return e.Source.Cluster == target.id && e.Role == snapshot.RoleCurrent && trial.Restore(ctx, e).Outcome != Equal
		})
		target.restoredFromOther = target.upToDate && slices.ContainsFunc(entries, func(e Entry) bool {
			live, _ := r.get(ctx, objectOf(e.Source)) // What cannot be read is no evidence.
			return live != nil && live.GetAnnotations()[snapshot.AnnotationRestoredFrom] == other.ID
		})
	}
	return chooseCluster(clusters, asked, target)
}
