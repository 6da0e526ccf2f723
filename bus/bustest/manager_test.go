package bustest_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/bustest"
)

var widgets = schema.GroupVersion{Group: "example.com", Version: "v1"}

type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
}

func (w *Widget) DeepCopyObject() runtime.Object { return &Widget{w.TypeMeta, *w.DeepCopy()} }

type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Widget `json:"items"`
}

func (l *WidgetList) DeepCopyObject() runtime.Object {
	list := &WidgetList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, w := range l.Items {
		list.Items = append(list.Items, Widget{w.TypeMeta, *w.DeepCopy()})
	}
	return list
}

func newFakeClient(t *testing.T) *fake.ClientBuilder {
	scheme := runtime.NewScheme()
	require.NoError(t, corev1.AddToScheme(scheme))
	scheme.AddKnownTypes(widgets, &Widget{}, &WidgetList{})
	return fake.NewClientBuilder().WithScheme(scheme)
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "dev", Name: name} }

func byName(object client.Object) []string { return []string{object.GetName()} }

// requestLog is a reconciler that notes its requests.
type requestLog struct {
	mu       sync.Mutex
	requests []string
}

func (l *requestLog) Reconcile(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests = append(l.requests, request.String())
	return reconcile.Result{}, nil
}

// take returns the requests since the last call. It must run in a synctest bubble.
func (l *requestLog) take() []string {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	requests := l.requests
	l.requests = nil
	return requests
}

func TestWatchesWithoutAClientAreEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mgr, topic, seen := bustest.NewManager(t), bus.NewObjectTopic[*corev1.Service]("services"), &requestLog{}
		mgr.GetScheme().AddKnownTypes(widgets, &Widget{}, &WidgetList{})
		metav1.AddToGroupVersion(mgr.GetScheme(), widgets)
		observed := bustest.Observe(seen)
		require.NoError(t, mgr.GetFieldIndexer().IndexField(t.Context(), &Widget{}, "name", byName))
		require.NoError(t, builder.ControllerManagedBy(mgr).For(&corev1.Service{}).Owns(&Widget{}).
			Owns(&corev1.Pod{}, builder.OnlyMetadata).Watches(&corev1.Node{}, &handler.EnqueueRequestForObject{}).
			WatchesRawSource(topic.Source("x")).Complete(observed))
		bustest.Start(t, mgr)

		service := &corev1.Service{ObjectMeta: named("web")}
		_, err := bustest.Inject(t, topic, observed, service)
		require.NoError(t, err)
		assert.Equal(t, []string{"dev/web"}, seen.take())
		var list WidgetList
		require.NoError(t, mgr.GetCache().List(t.Context(), &list, client.MatchingFields{"name": "a"}))
		assert.Empty(t, list.Items)
		mgr.GetEventRecorder("x").Eventf(service, nil, corev1.EventTypeNormal, "Drained", "Drain", "done")

		const message = "this manager has no API server"
		assert.ErrorContains(t, mgr.GetClient().Get(t.Context(), client.ObjectKeyFromObject(service), service), message)
		assert.ErrorContains(t, mgr.GetClient().List(t.Context(), &corev1.ServiceList{}), message)
		assert.ErrorContains(t, mgr.GetClient().Create(t.Context(), &Widget{ObjectMeta: named("a")}), message)
	})
}

// oldRecorders has the deprecated method that many operators still call.
type oldRecorders interface {
	GetEventRecorderFor(name string) record.EventRecorder
}

func TestAnOperatorRunsOnAFakeClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, widget := t.Context(), &Widget{ObjectMeta: named("a")}
		c := newFakeClient(t).WithObjects(widget).Build()
		mgr := bustest.NewManagerOn(t, c)
		recorder := mgr.GetEventRecorder("widgets")
		oldRecorder := oldRecorders(mgr).GetEventRecorderFor("widgets")
		require.NoError(t, mgr.GetFieldIndexer().IndexField(ctx, &corev1.ConfigMap{}, "name", byName))
		require.NoError(t, builder.ControllerManagedBy(mgr).For(&Widget{}).Owns(&corev1.ConfigMap{}).Complete(
			reconcile.AsReconciler(mgr.GetClient(), objectFunc(func(ctx context.Context, w *Widget) error {
				recorder.Eventf(w, nil, corev1.EventTypeNormal, "Synced", "Sync", "done")
				oldRecorder.Event(w, corev1.EventTypeNormal, "Synced", "done")
				config := &corev1.ConfigMap{ObjectMeta: named(w.Name)}
				_, err := controllerutil.CreateOrUpdate(ctx, mgr.GetClient(), config, func() error {
					config.Data = w.Labels
					return controllerutil.SetControllerReference(w, config, mgr.GetScheme())
				})
				return err
			}))))
		bustest.Start(t, mgr)
		key, config := client.ObjectKeyFromObject(widget), &corev1.ConfigMap{}

		synctest.Wait()
		require.NoError(t, mgr.GetAPIReader().Get(ctx, key, config), "an object that was there is reconciled")
		require.NoError(t, c.Delete(ctx, config))
		synctest.Wait()
		require.NoError(t, mgr.GetCache().Get(ctx, key, config), "the deletion of an owned object is seen")
		widget.Labels = map[string]string{"size": "large"}
		require.NoError(t, c.Update(ctx, widget))
		require.NoError(t, c.Create(ctx, &Widget{ObjectMeta: named("b")}))
		synctest.Wait()

		for _, reader := range []client.Reader{mgr.GetClient(), mgr.GetCache()} {
			var list corev1.ConfigMapList
			require.NoError(t, reader.List(ctx, &list))
			assert.Len(t, list.Items, 2)
			require.NoError(t, reader.List(ctx, &list, client.MatchingFields{"name": "a"}))
			require.Len(t, list.Items, 1)
			assert.Equal(t, widget.Labels, list.Items[0].Data)
		}
	})
}

type objectFunc func(context.Context, *Widget) error

func (f objectFunc) Reconcile(ctx context.Context, w *Widget) (reconcile.Result, error) {
	return reconcile.Result{}, f(ctx, w)
}

func watchOn(t *testing.T, c client.WithWatch, object client.Object, options ...builder.ForOption) *requestLog {
	mgr, seen := bustest.NewManagerOn(t, c), &requestLog{}
	require.NoError(t, builder.ControllerManagedBy(mgr).For(object, options...).Complete(seen))
	bustest.Start(t, mgr)
	return seen
}

func TestAChangeJustAfterTheListIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeClient(t).WithInterceptorFuncs(interceptor.Funcs{
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
				defer func() { assert.NoError(t, c.Create(ctx, &Widget{ObjectMeta: named("late")})) }()
				return c.List(ctx, list, options...)
			},
		}).Build()
		assert.Equal(t, []string{"dev/late"}, watchOn(t, c, &Widget{}).take())
	})
}

func TestAWatchThatEndsIsFollowedByAList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opened := make(chan watch.Interface, 2)
		c := newFakeClient(t).WithInterceptorFuncs(interceptor.Funcs{
			Watch: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
				w, err := c.Watch(ctx, list, options...)
				opened <- w
				return w, err
			},
		}).Build()
		seen := watchOn(t, c, &Widget{})
		time.Sleep(time.Minute)
		(<-opened).Stop()
		require.NoError(t, c.Create(t.Context(), &Widget{ObjectMeta: named("unwatched")}))
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"dev/unwatched"}, seen.take())
	})
}

func TestEveryFormOfWatchSeesABurstOfChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, loose := newFakeClient(t).WithObjects(&Widget{ObjectMeta: named("first")}).Build(), &unstructured.Unstructured{}
		loose.SetGroupVersionKind(widgets.WithKind("Widget"))
		logs := []*requestLog{watchOn(t, c, &Widget{}), watchOn(t, c, &Widget{}, builder.OnlyMetadata), watchOn(t, c, loose)}
		for i := range 300 {
			require.NoError(t, c.Create(t.Context(), &Widget{ObjectMeta: named(strconv.Itoa(i))}))
		}
		for _, seen := range logs {
			assert.Len(t, seen.take(), 301)
		}
		require.NoError(t, c.DeleteAllOf(t.Context(), &Widget{}, client.InNamespace("dev")))
		for _, seen := range logs {
			assert.Len(t, seen.take(), 301)
		}
	})
}

func TestTheClientsMapperSaysWhichOwnersHaveNoNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mapper := meta.NewDefaultRESTMapper(nil)
		mapper.Add(widgets.WithKind("Widget"), meta.RESTScopeRoot)
		pod := &corev1.Pod{ObjectMeta: named("shell")}
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: widgets.String(), Kind: "Widget", Name: "a", Controller: new(true)}}
		mgr, seen := bustest.NewManagerOn(t, newFakeClient(t).WithRESTMapper(mapper).WithObjects(pod).Build()), &requestLog{}
		require.NoError(t, builder.ControllerManagedBy(mgr).For(&Widget{}).Owns(&corev1.Pod{}).Complete(seen))
		bustest.Start(t, mgr)
		assert.Equal(t, []string{"/a"}, seen.take())
	})
}

func TestIndexingAFakeClient(t *testing.T) {
	index := func(mgr manager.Manager, object client.Object) error {
		return mgr.GetFieldIndexer().IndexField(t.Context(), object, "name", byName)
	}
	c := newFakeClient(t).WithIndex(&Widget{}, "name", byName).Build()
	assert.NoError(t, index(bustest.NewManagerOn(t, c), &Widget{}), "the client may have the index already")
	assert.ErrorContains(t, index(bustest.NewManagerOn(t, fake.NewClientBuilder().WithScheme(runtime.NewScheme()).Build()), &Widget{}), "no kind is registered")
	assert.ErrorContains(t, index(bustest.NewManagerOn(t, struct{ client.WithWatch }{c}), &Widget{}), "Unwrap")
}
