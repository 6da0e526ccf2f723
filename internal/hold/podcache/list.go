package podcache

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// listTrimmed returns a whole list, having trimmed each page before it read the next.
func listTrimmed(ctx context.Context, options metav1.ListOptions, list pager.ListPageFunc, trim toolscache.TransformFunc) (runtime.Object, error) {
	list = growingPages(list)
	pages := pager.ListPager{PageSize: safePageSize, PageFn: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := list(ctx, options)
		if err != nil {
			return nil, err
		}
		position, err := meta.ListAccessor(page)
		if err != nil {
			return nil, err
		}
		trimmed := &metainternalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}}
		return trimmed, meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			kept, err := trim(item)
			if err == nil {
				trimmed.Items = append(trimmed.Items, kept.(runtime.Object))
			}
			return err
		})
	}}
	// The API server ignores the limit for the version "0", and the latest version is as good as any.
	options.ResourceVersion, options.ResourceVersionMatch, options.Limit = "", "", 0
	all, _, err := pages.List(ctx, options)
	return all, err
}

// newInformer is trimmingInformer for the kinds that only holds read. The manager's cache also has Nodes, of
// which Machines need other fields than trim keeps.
func newInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	switch kind.(type) {
	case *appsv1.StatefulSet, *metav1.PartialObjectMetadata:
		return trimmingInformer(source, kind, resync, indexers)
	}
	return toolscache.NewSharedIndexInformer(source, kind, resync, indexers)
}

func trimmingInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	return toolscache.NewSharedIndexInformer(inPages(source, trim), kind, resync, indexers)
}

// inPages is for API servers that cannot stream a list. An informer would then decode all of it before it trimmed anything.
func inPages(source toolscache.ListerWatcher, trim toolscache.TransformFunc) toolscache.ListerWatcher {
	whole := toolscache.ToListerWatcherWithContext(source)
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return listTrimmed(ctx, options, whole.ListWithContext, trim)
		},
		WatchFuncWithContext: whole.WatchWithContext,
	}
}
