package kinds

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	pageSize = 250
	// largePage keeps a page well within listTimeout if every object is as large as etcd allows.
	largePage   = 16
	listTimeout = time.Minute
	// watchFor is about how long one watch request lasts before it is renewed.
	watchFor = 5 * time.Minute
)

// ErrNotSynced is a feed's error until it has started or failed.
var ErrNotSynced = errors.New("the first list has not finished")

// Sink receives what a Feed sees. Its methods are called concurrently for different namespaces, and must not block.
type Sink interface {
	// Put is given a new or changed object. After a relist it is also given those that have not changed.
	Put(*unstructured.Unstructured)
	// Remove is called for an object that was deleted or no longer matches.
	Remove(types.NamespacedName)
	// Synced is called when a namespace's watch has opened after a full list.
	Synced()
	// Broken is called whenever changes may have been missed.
	Broken(error)
}

// Feed lists and watches the objects of one kind. Unlike an informer it keeps only their names, and it reports
// every failure of its watch, where an informer would relist without telling anyone.
type Feed struct {
	streams []*stream
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Follow starts a feed of the objects in namespaces, or all, that match a label selector. It retries
// until ctx ends or Stop is called.
func (c *Client) Follow(ctx context.Context, kind Kind, namespaces []string, selector string, sink Sink) *Feed {
	return follow(ctx, kind, namespaces, selector, sink, c.wholeObjects(kind, pageSize))
}

// FollowLarge is Follow for a kind whose objects may all be large.
func (c *Client) FollowLarge(ctx context.Context, kind Kind, namespaces []string, selector string, sink Sink) *Feed {
	return follow(ctx, kind, namespaces, selector, sink, c.wholeObjects(kind, largePage))
}

// FollowVersions is Follow for a sink that needs only each object's name and resourceVersion. The
// objects' content, such as a Secret's data, is never sent to us.
func (c *Client) FollowVersions(ctx context.Context, kind Kind, namespaces []string, sink Sink) *Feed {
	return follow(ctx, kind, namespaces, "", sink, c.versionsOnly(kind))
}

func follow(ctx context.Context, kind Kind, namespaces []string, selector string, sink Sink, objects listWatcher) *Feed {
	ctx, cancel := context.WithCancel(ctx)
	f := &Feed{cancel: cancel}
	for _, namespace := range OrAll(namespaces) {
		s := &stream{kind: kind, objects: objects, namespace: namespace, selector: selector, sink: sink, known: map[types.NamespacedName]bool{}}
		s.err.Store(new(ErrNotSynced))
		f.streams = append(f.streams, s)
		f.running.Go(func() { s.run(ctx) })
	}
	return f
}

// Err is nil while every watch is open and the sink has been given the list that came before it.
func (f *Feed) Err() error {
	for _, s := range f.streams {
		if err := s.err.Load(); err != nil {
			return *err
		}
	}
	return nil
}

// Check is Err, and also makes a small request. A watch on a frozen server, or over a dead
// connection, looks just like one on which nothing happens.
func (f *Feed) Check(ctx context.Context) error {
	if err := f.Err(); err != nil {
		return err
	}
	s := f.streams[0]
	if _, err := s.objects.list(ctx, s.namespace, metav1.ListOptions{Limit: 1}, func(*unstructured.Unstructured) {}); err != nil {
		return fmt.Errorf("list %s: %w", s.kind.Resource.GroupResource(), err)
	}
	return nil
}

// Stop returns once the sink will not be called again.
func (f *Feed) Stop() {
	f.cancel()
	f.running.Wait()
}

// stream is the part of a Feed that follows one namespace.
type stream struct {
	kind                Kind
	objects             listWatcher
	namespace, selector string
	sink                Sink
	// known has the objects that the sink knows. The value is false for one that a relist has yet to return.
	known map[types.NamespacedName]bool
	// err is nil while the watch is open.
	err atomic.Pointer[error]
}

func (s *stream) run(ctx context.Context) {
	pause := backoff.NewExponentialBackOff(backoff.WithInitialInterval(200*time.Millisecond), backoff.WithMaxInterval(5*time.Second), backoff.WithMaxElapsedTime(0))
	_ = backoff.Retry(func() error { // It ends only with ctx.
		began := time.Now()
		version, err := s.list(ctx)
		for err == nil {
			version, err = s.watch(ctx, version)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err = fmt.Errorf("watch %s: %w", s.kind.Resource.GroupResource(), err)
		s.err.Store(&err)
		s.sink.Broken(err)
		if time.Since(began) > time.Minute {
			pause.Reset()
		}
		return err
	}, backoff.WithContext(pause, ctx))
}

// list gives the sink every object, and then removes those that went while no watch was open.
func (s *stream) list(ctx context.Context) (version string, err error) {
	for key := range s.known {
		s.known[key] = false
	}
	options := metav1.ListOptions{LabelSelector: s.selector, Limit: pageSize}
	for {
		bounded, cancel := context.WithTimeout(ctx, listTimeout)
		page, err := s.objects.list(bounded, s.namespace, options, s.put)
		cancel()
		if err != nil {
			return "", err
		}
		if version, options.Continue = page.ResourceVersion, page.Continue; options.Continue == "" {
			break
		}
	}
	for key, seen := range s.known {
		if !seen {
			s.remove(key)
		}
	}
	return version, nil
}

// watch makes one watch request. If that ends normally, it returns the resourceVersion to resume from.
func (s *stream) watch(ctx context.Context, version string) (string, error) {
	length := watchFor + rand.N(watchFor)
	ctx, cancel := context.WithTimeout(ctx, length+time.Minute)
	defer cancel()
	began := time.Now()
	watcher, err := s.objects.watch(ctx, s.namespace, metav1.ListOptions{
		LabelSelector: s.selector, ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(length.Seconds())),
	})
	if err != nil {
		return "", err
	}
	defer watcher.Stop()
	if s.err.Swap(nil) != nil {
		s.sink.Synced()
	}

	progressed := false
	for change := range watcher.ResultChan() {
		obj, ok := change.Object.(*unstructured.Unstructured)
		if meta, onlyMetadata := change.Object.(*metav1.PartialObjectMetadata); onlyMetadata {
			obj, ok = versionOf(meta), true
		}
		if change.Type == watch.Error || !ok {
			return "", apierrors.FromObject(change.Object)
		}
		version, progressed = obj.GetResourceVersion(), true
		switch change.Type {
		case watch.Added, watch.Modified:
			s.put(obj)
		case watch.Deleted:
			s.remove(KeyOf(obj))
		}
	}
	// A proxy may cut a healthy watch short, and resuming it misses nothing. But client-go also reports
	// a connection that fails at once as a watch that ended.
	if ctx.Err() != nil || (!progressed && time.Since(began) < time.Second) {
		return "", errors.New("the watch ended early")
	}
	return version, nil
}

func (s *stream) put(obj *unstructured.Unstructured) {
	s.known[KeyOf(obj)] = true
	s.sink.Put(obj)
}

func (s *stream) remove(key types.NamespacedName) {
	delete(s.known, key)
	s.sink.Remove(key)
}

// KeyOf returns obj's namespace and name.
func KeyOf(obj metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}
