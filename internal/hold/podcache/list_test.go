package podcache

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

// withoutStreaming watches as an API server does that makes informers list.
func withoutStreaming(changes watch.Interface) toolscache.WatchFuncWithContext {
	return func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
		if options.SendInitialEvents != nil {
			return nil, errors.New("sendInitialEvents is forbidden for watch unless the WatchList feature gate is enabled")
		}
		return changes, nil
	}
}

// A Machine that cannot see its claim on a Node would terminate without a drain.
func TestTheManagersCacheListsNodesWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"claim": "x"}}, Spec: corev1.NodeSpec{ProviderID: "aws:///i-1"}}
		informer := CacheOptions(nil).NewInformer(&toolscache.ListWatch{
			WatchFuncWithContext: withoutStreaming(watch.NewFake()),
			ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
				return &corev1.NodeList{Items: []corev1.Node{*node.DeepCopy()}}, nil
			},
		}, &corev1.Node{}, 0, nil)
		go informer.RunWithContext(t.Context())
		synctest.Wait()
		assert.Equal(t, []any{&node}, informer.GetStore().List())
	})
}

func TestAServerThatCannotStreamIsListedInTrimmedPages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pods = 120
		var pages, trimmed int
		informer := toolscache.NewSharedIndexInformer(inPages(&toolscache.ListWatch{
			WatchFuncWithContext: withoutStreaming(watch.NewFake()),
			ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
				assert.Empty(t, options.ResourceVersion)
				from, _ := strconv.Atoi(options.Continue)
				assert.Equal(t, from, trimmed, "each page is trimmed before the next is read")
				page := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}}
				for i := from; i < min(pods, from+int(options.Limit)); i++ {
					page.Items = append(page.Items, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i), Annotations: map[string]string{"x": "y"}}})
				}
				if next := from + len(page.Items); next < pods {
					page.Continue = strconv.Itoa(next)
				}
				pages++
				return page, nil
			},
		}, func(pod any) (any, error) { trimmed++; return trim(pod) }), &corev1.Pod{}, 0, nil)
		go informer.RunWithContext(t.Context())
		synctest.Wait()

		assert.Equal(t, 3, pages)
		require.Len(t, informer.GetStore().List(), pods)
		assert.Empty(t, informer.GetStore().List()[0].(*corev1.Pod).Annotations)
		assert.Equal(t, "7", informer.LastSyncResourceVersion())
	})
}

func TestAStreamedListBecomesRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		changes := watch.NewRaceFreeFake()
		changes.Add(setPod("uid"))
		changes.Action(watch.Bookmark, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: "7", Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"},
		}})
		informer := newRecordInformer(&toolscache.ListWatch{
			WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return changes, nil },
		}, &corev1.Pod{}, 0, RecordIndexes())
		require.NoError(t, informer.SetTransform(toRecord))
		go informer.RunWithContext(t.Context())
		synctest.Wait()
		require.True(t, informer.HasSynced())
		store := StoreIn[*Record](informer.GetIndexer())
		assert.Equal(t, []*Record{NewRecord(setPod("uid"))}, store.with(indexByNode, "worker"))

		changes.Delete(setPod("uid"))
		synctest.Wait()
		assert.Empty(t, store.all())
	})
}
