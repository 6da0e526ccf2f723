package bustest

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A fake client panics when more events wait in a watch than this allows, and a loop of writes can outrun an
// informer by the default of 100. It is set here because a later write would race with other tests.
func init() { watch.DefaultChanSize = max(watch.DefaultChanSize, 10_000) }

type listWatch interface {
	list(context.Context, metav1.ListOptions) (runtime.Object, error)
	watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// listFirst makes an informer call List, where it would otherwise expect the objects from its watch.
type listFirst struct{ *toolscache.ListWatch }

func (listFirst) IsWatchListSemanticsUnSupported() bool { return true }

func newInformer(from listWatch, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	source := listFirst{&toolscache.ListWatch{ListWithContextFunc: from.list, WatchFuncWithContext: from.watch}}
	return toolscache.NewSharedIndexInformer(source, example, resync, indexers)
}

func newEmptyInformer(_ toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	return newInformer(emptyListWatch{}, example, resync, indexers)
}

type emptyListWatch struct{}

func (emptyListWatch) list(context.Context, metav1.ListOptions) (runtime.Object, error) {
	return &metav1.List{}, nil
}

func (emptyListWatch) watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return watch.NewFake(), nil
}

// clientListWatch lists and watches the objects of a fake client that are like example. An informer calls its
// methods in turn, so it needs no lock.
type clientListWatch struct {
	client  client.WithWatch
	example runtime.Object
	opened  watch.Interface // by list, for the watch that follows
}

// list opens the watch before it lists. A fake client cannot watch from a resource version, so a change
// between the two calls would otherwise be lost; this way it is at worst seen twice.
func (l *clientListWatch) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	list, err := l.newList()
	if err != nil {
		return nil, err
	}
	changes, err := l.client.Watch(ctx, list)
	if err != nil {
		return nil, err
	}
	if err := l.client.List(ctx, list); err != nil {
		changes.Stop()
		return nil, err
	}
	events := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(events)
	go l.forward(ctx, changes, events, proxy.StopChan())
	l.opened = proxy
	return list, nil
}

func (l *clientListWatch) watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	opened := l.opened
	l.opened = nil
	if opened == nil {
		return nil, apierrors.NewResourceExpired("a fake client cannot resume a watch, so list again")
	}
	return opened, nil
}

// forward does the job of watch.Filter, whose goroutine never ends if it is stopped with an event in hand.
func (l *clientListWatch) forward(ctx context.Context, from watch.Interface, to chan<- watch.Event, stopped <-chan struct{}) {
	defer close(to)
	defer from.Stop()
	var next watch.Event
	// Exactly one of the two is set; a nil channel is never selected.
	in, out := from.ResultChan(), chan<- watch.Event(nil)
	for {
		select {
		case e, open := <-in:
			if !open {
				return
			}
			next, in, out = l.convert(e), nil, to
		case out <- next:
			in, out = from.ResultChan(), nil
		case <-stopped:
			return
		case <-ctx.Done():
			return
		}
	}
}

// convert gives an event's object the type of example. A fake client sends the type that it stores, also to
// an unstructured or metadata-only watch.
func (l *clientListWatch) convert(e watch.Event) watch.Event {
	if e.Type == watch.Error {
		return e
	}
	var object runtime.Object
	switch l.example.(type) {
	case *unstructured.Unstructured:
		object = &unstructured.Unstructured{}
	case *metav1.PartialObjectMetadata:
		object = &metav1.PartialObjectMetadata{}
	default:
		return e
	}
	e.Object.GetObjectKind().SetGroupVersionKind(l.example.GetObjectKind().GroupVersionKind())
	data, err := json.Marshal(e.Object)
	if err == nil {
		err = json.Unmarshal(data, object)
	}
	if err != nil {
		return watch.Event{Type: watch.Error, Object: &apierrors.NewInternalError(err).ErrStatus}
	}
	return watch.Event{Type: e.Type, Object: object}
}

func (l *clientListWatch) newList() (client.ObjectList, error) {
	gvk, err := l.client.GroupVersionKindFor(l.example)
	if err != nil {
		return nil, err
	}
	gvk.Kind += "List"
	var object runtime.Object
	switch l.example.(type) {
	case *unstructured.Unstructured:
		object = &unstructured.UnstructuredList{}
	case *metav1.PartialObjectMetadata:
		object = &metav1.PartialObjectMetadataList{}
	default:
		if object, err = l.client.Scheme().New(gvk); err != nil {
			return nil, err
		}
	}
	list, ok := object.(client.ObjectList)
	if !ok {
		return nil, fmt.Errorf("%T is not a list", object)
	}
	list.GetObjectKind().SetGroupVersionKind(gvk)
	return list, nil
}
