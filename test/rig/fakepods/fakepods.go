// Package fakepods gives unit tests a real podcache.Cache over a fake API server. The caches change only
// when the test calls Sync, so a test decides exactly how stale they are.
package fakepods

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	clienttesting "k8s.io/client-go/testing"
	toolscache "k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/watchers"
)

// Namespace holds every object of a Cluster.
const Namespace = "team"

// Cluster is a fake API server, the operator's caches of it, and an Event recorder.
type Cluster struct {
	// API is the test's own client.
	API client.WithWatch
	// Client is for the code under test. Its reads and status patches are counted in Calls, and fail if Fail says so.
	Client client.Client
	Calls  atomic.Int32
	// Fail, if set, is given the verb ("get", "list" or "patch") and the object of each counted call.
	Fail  func(verb string, obj runtime.Object) error
	Cache *podcache.Cache
	Clock *clocktesting.FakeClock

	t                *testing.T
	main, side       *staticCache
	records, budgets toolscache.Indexer
	parents          map[string]toolscache.Indexer

	mu     sync.Mutex
	events []string
}

// New returns a Cluster with default settings, whose caches already show objects.
func New(t *testing.T, objects ...client.Object) *Cluster {
	t.Helper()
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), policyv1.AddToScheme(scheme)))
	// The default tracker manages fields, which takes far longer than these tests do.
	tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	c := &Cluster{
		API:   fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(tracker).WithObjects(objects...).Build(),
		Clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)),
		t:     t, main: &staticCache{}, side: &staticCache{},
		records: newIndexer(podcache.RecordIndexes()), budgets: newIndexer(podcache.BudgetIndexes()), parents: map[string]toolscache.Indexer{},
	}
	for kind := range podcache.ParentResources {
		c.parents[kind] = newIndexer(nil)
	}
	c.Client = interceptor.NewClient(c.API, interceptor.Funcs{Get: c.get, List: c.list, SubResourcePatch: c.patchStatus})
	c.Configure("")
	c.Sync()
	return c
}

// Configure replaces Cache with one that has the settings in file.
func (c *Cluster) Configure(file string) {
	c.t.Helper()
	parsed, err := settings.Parse("config.yaml", []byte(file))
	require.NoError(c.t, err)
	caches := podcache.Caches{
		Records: podcache.StoreIn[*podcache.Record](c.records), Budgets: podcache.StoreIn[*policyv1.PodDisruptionBudget](c.budgets),
		Parents: map[string]*podcache.Store[*metav1.PartialObjectMetadata]{}, Main: c.main, Side: c.side,
	}
	for kind, indexer := range c.parents {
		caches.Parents[kind] = podcache.StoreIn[*metav1.PartialObjectMetadata](indexer)
	}
	c.Cache = podcache.FromCaches(caches, c.Client, settings.Fixed(parsed), nil)
}

func newIndexer(indexes toolscache.Indexers) toolscache.Indexer {
	return toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, indexes)
}

// Sync brings the caches up to date.
func (c *Cluster) Sync() {
	c.t.Helper()
	c.main.objects, c.side.objects = nil, nil
	for _, indexer := range append(slices.Collect(maps.Values(c.parents)), c.records, c.budgets) {
		require.NoError(c.t, indexer.Replace(nil, ""))
	}
	for kind, resource := range podcache.ParentResources {
		list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: resource.GroupVersion().String(), Kind: kind + "List"}}
		require.NoError(c.t, c.API.List(c.t.Context(), &list))
		for _, parent := range list.Items {
			if parent.Kind = kind; hold.Configures(&parent) {
				require.NoError(c.t, c.parents[kind].Add(&parent))
			}
		}
	}
	for _, list := range []client.ObjectList{&corev1.PodList{}, &appsv1.StatefulSetList{}, &policyv1.PodDisruptionBudgetList{}} {
		require.NoError(c.t, c.API.List(c.t.Context(), list))
		require.NoError(c.t, meta.EachListItem(list, func(item runtime.Object) error {
			c.cache(item.(client.Object))
			return nil
		}))
	}
}

// cache mirrors the label selectors of package podcache.
func (c *Cluster) cache(obj client.Object) {
	has := func(label string) bool { return obj.GetLabels()[label] != "" }
	switch obj := obj.(type) {
	case *corev1.Pod:
		if has(hold.LabelPodUID) {
			require.NoError(c.t, c.records.Add(podcache.NewRecord(obj)))
		} else if has(hold.LabelProtect) {
			c.side.objects = append(c.side.objects, &metav1.PartialObjectMetadata{ObjectMeta: obj.ObjectMeta})
		}
	case *appsv1.StatefulSet:
		if has(hold.LabelProtect) {
			c.main.objects = append(c.main.objects, obj)
		}
		if has(hold.LegacyLabelProtect) {
			c.side.objects = append(c.side.objects, obj)
		}
	default:
		require.NoError(c.t, c.budgets.Add(obj))
	}
}

func (c *Cluster) call(verb string, obj runtime.Object) error {
	c.Calls.Add(1)
	if c.Fail == nil {
		return nil
	}
	return c.Fail(verb, obj)
}

func (c *Cluster) get(ctx context.Context, api client.WithWatch, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	if err := c.call("get", obj); err != nil {
		return err
	}
	return api.Get(ctx, key, obj, options...)
}

func (c *Cluster) list(ctx context.Context, api client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
	if err := c.call("list", list); err != nil {
		return err
	}
	return api.List(ctx, list, options...)
}

// patchStatus lets a patch of a pod's status change its metadata too, as the real API server does.
func (c *Cluster) patchStatus(ctx context.Context, api client.Client, _ string, obj client.Object, patch client.Patch, options ...client.SubResourcePatchOption) error {
	if err := c.call("patch", obj); err != nil {
		return err
	}
	if _, isPod := obj.(*corev1.Pod); !isPod {
		return api.Status().Patch(ctx, obj, patch, options...)
	}
	var before, after corev1.Pod
	if err := api.Get(ctx, client.ObjectKeyFromObject(obj), &before); err != nil {
		return err
	}
	original, encodeErr := json.Marshal(before)
	changes, dataErr := patch.Data(obj)
	patched, patchErr := strategicpatch.StrategicMergePatch(original, changes, before)
	if err := errors.Join(encodeErr, dataErr, patchErr, json.Unmarshal(patched, &after)); err != nil {
		return err
	}
	status := *after.Status.DeepCopy()
	if err := api.Update(ctx, &after); err != nil {
		return err
	}
	after.Status = status
	defer func() { obj.SetResourceVersion(after.ResourceVersion) }()
	return api.Status().Update(ctx, &after)
}

// Get returns obj as the API server has it now.
func Get[T any, P interface {
	*T
	client.Object
}](c *Cluster, obj P) P {
	c.t.Helper()
	current := P(new(T))
	require.NoError(c.t, c.API.Get(c.t.Context(), client.ObjectKeyFromObject(obj), current))
	return current
}

// Patch applies a JSON merge patch to obj's metadata or spec.
func (c *Cluster) Patch(obj client.Object, patch string) {
	c.t.Helper()
	require.NoError(c.t, c.API.Patch(c.t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// Eventf records an Event.
func (c *Cluster) Eventf(_, _ runtime.Object, _, reason, _, note string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events = append(c.events, reason+": "+fmt.Sprintf(note, args...))
}

// Events returns the Events since the last call, each as "Reason: message".
func (c *Cluster) Events() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	events := c.events
	c.events = nil
	return events
}

// InUse is an observation of one terminal.
func (c *Cluster) InUse() hold.Observation {
	return hold.Observation{State: watchers.Present, Last: watchers.Present, Since: c.Clock.Now(), Value: []watchers.Session{{User: "ann"}}}
}

// Idle is an observation of no session.
func (c *Cluster) Idle() hold.Observation {
	return hold.Observation{State: watchers.Absent, Last: watchers.Absent, Since: c.Clock.Now()}
}

// Unreachable is an observation of a tracker that has just stopped answering.
func (c *Cluster) Unreachable(last watchers.State) hold.Observation {
	return hold.Observation{Last: last, Since: c.Clock.Now(), Err: errors.New("no route")}
}
