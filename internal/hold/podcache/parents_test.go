package podcache

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

func TestOnlyParentsThatMentionHoldsAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent := func(name, annotation string) *metav1.PartialObjectMetadata {
			return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Annotations: map[string]string{annotation: "x"}}}
		}
		changes := watch.NewRaceFreeFake()
		informer := newParentInformer(&toolscache.ListWatch{
			WatchFuncWithContext: withoutStreaming(changes),
			ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
				return &metav1.PartialObjectMetadataList{Items: []metav1.PartialObjectMetadata{*parent("a", hold.AnnotationWork), *parent("b", "other")}}, nil
			},
		}, &metav1.PartialObjectMetadata{}, 0, nil)
		var deleted []string
		_, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(obj any) { deleted = append(deleted, obj.(metav1.Object).GetName()) }})
		assert.NoError(t, err)
		go informer.RunWithContext(t.Context())
		synctest.Wait()
		assert.Equal(t, []string{"a"}, informer.GetStore().ListKeys())

		changes.Add(parent("c", "other"))
		changes.Modify(parent("c", "another"))
		changes.Modify(parent("b", hold.AnnotationNotify))
		changes.Modify(parent("a", "other"))
		synctest.Wait()
		assert.Equal(t, []string{"b"}, informer.GetStore().ListKeys())
		assert.Equal(t, []string{"a"}, deleted, "a change to any other workload must not cause a list of pods")
	})
}
