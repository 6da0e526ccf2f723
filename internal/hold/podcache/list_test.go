package podcache

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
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
		var pages []*corev1.PodList
		informer := trimmingInformer(&toolscache.ListWatch{
			WatchFuncWithContext: withoutStreaming(watch.NewFake()),
			ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
				assert.Empty(t, options.ResourceVersion)
				for _, earlier := range pages {
					assert.Empty(t, earlier.Items[0].Annotations)
				}
				from, _ := strconv.Atoi(options.Continue)
				page := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}}
				for i := from; i < min(pods, from+int(options.Limit)); i++ {
					page.Items = append(page.Items, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i), Annotations: map[string]string{"x": "y"}}})
				}
				if next := from + len(page.Items); next < pods {
					page.Continue = strconv.Itoa(next)
				}
				pages = append(pages, page)
				return page, nil
			},
		}, &corev1.Pod{}, 0, nil)
		go informer.RunWithContext(t.Context())
		synctest.Wait()

		assert.Len(t, pages, 3)
		assert.Len(t, informer.GetStore().List(), pods)
		assert.Equal(t, "7", informer.LastSyncResourceVersion())
	})
}
