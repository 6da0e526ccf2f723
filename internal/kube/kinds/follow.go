package kinds

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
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

// Sink takes what a Feed sees. Its methods are called concurrently for different namespaces, and must not block.
type Sink interface {
	// Put is given a new or changed object, and may be given one that has not changed.
	Put(*unstructured.Unstructured)
	// Remove is told of an object that was deleted or no longer matches.
	Remove(types.NamespacedName)
	// Synced is told when a namespace's watch has opened after a full list.
	Synced()
	// Broken is told whenever changes may have been missed.
	Broken(error)
}

// Feed follows the objects of one kind. Unlike an informer it keeps only their names, and it reports
// every break, which an informer mends in silence.
type Feed struct {
	streams []*stream
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Follow starts a feed of the objects in namespaces, or all, that match a label selector. It retries
// until ctx ends or Stop is called.
func (c *Client) Follow(ctx context.Context, kind Kind, namespaces []string, selector string, sink Sink) *Feed {
	return follow(ctx, kind, namespaces, selector, sink, func(namespace string) listWatcher { return whole{c, kind, namespace, pageSize} })
}

// FollowLarge is Follow for a kind whose objects may all be large.
func (c *Client) FollowLarge(ctx context.Context, kind Kind, namespaces []string, selector string, sink Sink) *Feed {
	return follow(ctx, kind, namespaces, selector, sink, func(namespace string) listWatcher { return whole{c, kind, namespace, largePage} })
}

type listWatcher interface {
	// list calls each for the objects of one page.
	list(ctx context.Context, options metav1.ListOptions, each func(*unstructured.Unstructured)) (metav1.ListMeta, error)
	watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func follow(ctx context.Context, kind Kind, namespaces []string, selector string, sink Sink, objects func(namespace string) listWatcher) *Feed {
	ctx, cancel := context.WithCancel(ctx)
	f := &Feed{cancel: cancel}
	for _, namespace := range OrAll(namespaces) {
		s := &stream{
			kind: kind, objects: objects(namespace), selector: selector, sink: sink,
			known: map[types.NamespacedName]bool{}, err: ErrNotSynced,
		}
		f.streams = append(f.streams, s)
		f.running.Go(func() { s.run(ctx) })
	}
	return f
}

// Err is nil while every watch is open and the sink has been given everything before it.
func (f *Feed) Err() error {
	for _, s := range f.streams {
		s.mu.Lock()
		err := s.err
		s.mu.Unlock()
		if err != nil {
			return err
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
	if _, err := f.streams[0].objects.list(ctx, metav1.ListOptions{Limit: 1}, func(*unstructured.Unstructured) {}); err != nil {
		return fmt.Errorf("list %s: %w", f.streams[0].kind.Resource.GroupResource(), err)
	}
	return nil
}

// Stop returns once the sink will not be called again.
func (f *Feed) Stop() {
	f.cancel()
	f.running.Wait()
}

type stream struct {
	kind     Kind
	objects  listWatcher
	selector string
	sink     Sink
	// known is true for an object that the list in progress, or the watch after it, has shown.
	known map[types.NamespacedName]bool

	mu  sync.Mutex
	err error
}

func (s *stream) run(ctx context.Context) {
	pause := backoff.NewExponentialBackOff(backoff.WithInitialInterval(200*time.Millisecond), backoff.WithMaxInterval(5*time.Second), backoff.WithMaxElapsedTime(0))
	for {
		began := time.Now()
		version, err := s.list(ctx)
		for err == nil {
			version, err = s.watch(ctx, version)
		}
		if ctx.Err() != nil {
			return
		}
		err = fmt.Errorf("watch %s: %w", s.kind.Resource.GroupResource(), err)
		_ = s.setErr(err)
		s.sink.Broken(err)

		if time.Since(began) > time.Minute {
			pause.Reset()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause.NextBackOff()):
		}
	}
}

func (s *stream) setErr(err error) (before error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, s.err = s.err, err
	return before
}

func (s *stream) list(ctx context.Context) (version string, err error) {
	for key := range s.known {
		s.known[key] = false
	}
	options := metav1.ListOptions{LabelSelector: s.selector, Limit: pageSize}
	for {
		bounded, cancel := context.WithTimeout(ctx, listTimeout)
		page, err := s.objects.list(bounded, options, s.put)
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

// watch returns nil when the server ends the request as agreed.
func (s *stream) watch(ctx context.Context, version string) (string, error) {
	length := watchFor + rand.N(watchFor)
	ctx, cancel := context.WithTimeout(ctx, length+time.Minute)
	defer cancel()
	began := time.Now()
	watcher, err := s.objects.watch(ctx, metav1.ListOptions{
		LabelSelector: s.selector, ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(length.Seconds())),
	})
	if err != nil {
		return "", err
	}
	defer watcher.Stop()
	if s.setErr(nil) != nil {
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
