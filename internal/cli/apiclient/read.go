package apiclient

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

// debounce is how long Follow gathers changes, which bounds its work in a busy cluster.
const debounce = 100 * time.Millisecond

// Query narrows a list. Labels and Fields are selectors; an empty field narrows nothing.
type Query struct{ Namespace, Labels, Fields string }

// Named narrows a list to one name, unless name is empty.
func (q Query) Named(name string) Query {
	if name != "" {
		q.Fields = "metadata.name=" + name
	}
	return q
}

// Read fills list, in no particular order. Inside Follow, the result comes from a watch and must not be changed.
func (c *Client) Read(ctx context.Context, list client.ObjectList, q Query) error {
	key := fmt.Sprintf("%T %v %q", list, list.GetObjectKind().GroupVersionKind(), q)
	if err := c.forbidden[key]; err != nil {
		return err
	}
	var objects []runtime.Object
	if informer := c.watches[key]; informer != nil && informer.HasSynced() {
		for _, object := range informer.GetStore().List() {
			objects = append(objects, object.(runtime.Object))
		}
		return meta.SetList(list, objects)
	}

	source := c.source(list.DeepCopyObject(), q)
	err := c.Each(ctx, list, q, func(object runtime.Object) error {
		objects = append(objects, object)
		return nil
	})
	if apierrors.IsForbidden(err) {
		// Follow would otherwise ask again on every change.
		c.forbidden[key] = err
	}
	if err != nil {
		return err
	}
	if c.Following() && c.watches[key] == nil {
		if err := c.startWatch(ctx, key, source); err != nil {
			return err
		}
	}
	return meta.SetList(list, objects)
}

// Each reads a list from the API server a page at a time, and leaves empty as it is.
func (c *Client) Each(ctx context.Context, empty client.ObjectList, q Query, visit func(runtime.Object) error) error {
	return pager.New(c.source(empty.DeepCopyObject(), q).ListWithContext).EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		// These are much of an object's size, and are needed only to tell when a pod was released.
		if o := object.(metav1.Object); o.GetAnnotations()[hold.AnnotationRelease] == "" {
			o.SetManagedFields(nil)
		}
		return visit(object)
	})
}

// Following reports whether the caller is inside Follow.
func (c *Client) Following() bool { return c.watches != nil }

func (c *Client) source(empty runtime.Object, q Query) *cache.ListWatch {
	options := func(raw metav1.ListOptions) *client.ListOptions {
		raw.LabelSelector, raw.FieldSelector = q.Labels, q.Fields
		return &client.ListOptions{Namespace: q.Namespace, Limit: raw.Limit, Continue: raw.Continue, Raw: &raw}
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			page := empty.DeepCopyObject().(client.ObjectList)
			return page, c.List(ctx, page, options(raw))
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return c.Watch(ctx, empty.DeepCopyObject().(client.ObjectList), options(raw))
		},
	}
}

func (c *Client) startWatch(ctx context.Context, key string, source *cache.ListWatch) error {
	signal := func() {
		select {
		case c.changed <- struct{}{}:
		default:
		}
	}
	informer := cache.NewSharedInformer(source, nil, 0)
	if err := informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if ctx.Err() == nil {
			c.Notef("the watch broke and is being retried: %v", err)
		}
	}); err != nil {
		return err
	}
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { signal() }, UpdateFunc: func(_, _ any) { signal() }, DeleteFunc: func(any) { signal() },
	}); err != nil {
		return err
	}
	c.watches[key] = informer
	go informer.RunWithContext(ctx)
	// An object deleted between Read's list and the informer's brings no event.
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	signal()
	return nil
}

// Follow calls check, and calls it again whenever something that it got from Read changes, or after the
// wait that it returns, if that is positive. It ends when check is done or fails, or with ctx.
// A broken watch is resumed or listed afresh, for as long as it takes.
func (c *Client) Follow(ctx context.Context, check func(context.Context) (done bool, wait time.Duration, err error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.watches = map[string]cache.SharedInformer{}
	defer func() { c.watches = nil }()
	for {
		done, wait, err := check(ctx)
		if done || err != nil {
			return err
		}
		var due <-chan time.Time
		if wait > 0 {
			due = time.After(wait)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-due:
		case <-c.changed:
			time.Sleep(debounce)
		}
	}
}
