// Package eventsink writes Kubernetes Events from a bounded queue.
//
// It stands in for client-go's recorder, which takes two Events for repeats if they differ only in
// their message, and drops the later message. That recorder also starts a goroutine for each Event
// and keeps a copy for minutes, with no limit on either.
package eventsink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/tools/reference"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"
)

const (
	controller = "holdfast"
	// capacity is enough for one Event about each of ten thousand pods.
	capacity = 10_000
	workers  = 8
	// An Event is tried for retryFor, and each attempt for attemptTimeout.
	retryFor       = 2 * time.Minute
	attemptTimeout = 10 * time.Second
	// An Event equal to one of the last recentSize is dropped for repeatAfter.
	recentSize  = 256
	repeatAfter = 10 * time.Minute
)

// Sink is an event recorder and a runnable. Recording never blocks: an Event that finds the queue full is
// dropped and counted in the log. The same message about the same version of an object is written
// once in ten minutes, so that a reconciler that keeps retrying does not flood the API server.
type Sink struct {
	api      eventsclient.EventsGetter
	scheme   *runtime.Scheme
	log      logr.Logger
	instance string
	queue    chan *eventsv1.Event
	recent   *lru.Cache // when each dedupKey was last queued
	stamp    atomic.Int64
	dropped  atomic.Int64
}

type dedupKey struct {
	regarding, related corev1.ObjectReference
	reason, note       string
}

// New returns a Sink that queues Events until it is started.
func New(api eventsclient.EventsGetter, scheme *runtime.Scheme, log logr.Logger) *Sink {
	host, _ := os.Hostname()
	return &Sink{
		api: api, scheme: scheme, log: log, instance: controller + "-" + host,
		queue: make(chan *eventsv1.Event, capacity), recent: lru.New(recentSize),
	}
}

// Eventf records an Event about regarding. related may be nil.
func (s *Sink) Eventf(regarding, related runtime.Object, kind, reason, action, note string, args ...any) {
	s.AnnotatedEventf(regarding, related, nil, kind, reason, action, note, args...)
}

// AnnotatedEventf is Eventf with annotations for the Event.
func (s *Sink) AnnotatedEventf(regarding, related runtime.Object, annotations map[string]string, kind, reason, action, note string, args ...any) {
	subject, err := reference.GetReference(s.scheme, regarding)
	if err != nil {
		s.log.Error(err, "Could not name the subject of an Event", "reason", reason)
		return
	}
	// kubectl looks in the default namespace for the Events of cluster-scoped objects.
	now, namespace := time.Now(), cmp.Or(subject.Namespace, metav1.NamespaceDefault)
	event := &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: util.GenerateEventName(subject.Name, s.unique(now)), Annotations: annotations},
		EventTime:  metav1.NewMicroTime(now), ReportingController: controller, ReportingInstance: s.instance,
		Regarding: *subject, Type: kind, Reason: reason, Action: action, Note: fmt.Sprintf(note, args...),
	}
	if related != nil {
		event.Related, _ = reference.GetReference(s.scheme, related) // The Event is of use without it.
	}
	if s.repeats(event, now) {
		return
	}
	select {
	case s.queue <- event:
	default:
		s.dropped.Add(1)
	}
}

func (s *Sink) repeats(event *eventsv1.Event, now time.Time) bool {
	key := dedupKey{event.Regarding, ptr.Deref(event.Related, corev1.ObjectReference{}), event.Reason, event.Note}
	if last, found := s.recent.Get(key); found && now.Sub(last.(time.Time)) < repeatAfter {
		return true
	}
	s.recent.Add(key, now)
	return false
}

// unique returns now in nanoseconds, or a little more if a coarse clock has given that before.
func (s *Sink) unique(now time.Time) int64 {
	for {
		last := s.stamp.Load()
		if next := max(now.UnixNano(), last+1); s.stamp.CompareAndSwap(last, next) {
			return next
		}
	}
}

// NeedLeaderElection returns false: a standby posts Events too, about execs and bad settings.
func (s *Sink) NeedLeaderElection() bool { return false }

// Start writes Events until ctx ends. Those that still wait then are lost.
func (s *Sink) Start(ctx context.Context) error {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case event := <-s.queue:
					s.write(ctx, event)
				}
			}
		})
	}
	running.Wait()
	return nil
}

func (s *Sink) write(ctx context.Context, event *eventsv1.Event) {
	err := backoff.Retry(func() error {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		_, err := s.api.Events(event.Namespace).Create(attempt, event, metav1.CreateOptions{})
		if permanent(err) {
			return backoff.Permanent(err)
		}
		return err
	}, backoff.WithContext(backoff.NewExponentialBackOff(backoff.WithMaxInterval(10*time.Second), backoff.WithMaxElapsedTime(retryFor)), ctx))

	// An earlier attempt may have got through, and a namespace that is being deleted needs no Events.
	routine := apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	if err != nil && !routine && ctx.Err() == nil {
		s.log.Error(err, "Could not write an Event", "namespace", event.Namespace, "name", event.Regarding.Name, "reason", event.Reason)
	}
	if count := s.dropped.Swap(0); count > 0 {
		s.log.Info("Dropped Events, because too many were waiting for the API server", "count", count)
	}
}

// permanent reports whether a retry would get the same answer: any 4xx status but 429.
func permanent(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Code < http.StatusInternalServerError && !apierrors.IsTooManyRequests(err)
}
