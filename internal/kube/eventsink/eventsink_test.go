package eventsink

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
)

// server answers with errs, one each, and then stores what it is sent.
type server struct {
	eventsclient.EventInterface
	mu       sync.Mutex
	errs     []error
	attempts int
	stored   map[string]*eventsv1.Event
	log      strings.Builder
}

func (s *server) Events(string) eventsclient.EventInterface { return s }

func (s *server) Create(_ context.Context, event *eventsv1.Event, _ metav1.CreateOptions) (*eventsv1.Event, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attempts++; s.attempts <= len(s.errs) {
		return nil, s.errs[s.attempts-1]
	}
	s.stored[event.Namespace+"/"+event.Name] = event
	return event, nil
}

// run lets record queue its Events, and gives the sink all the time that it could use.
func run(t *testing.T, errs []error, record func(*Sink)) *server {
	api := &server{errs: errs, stored: map[string]*eventsv1.Event{}}
	synctest.Test(t, func(t *testing.T) {
		sink := New(api, scheme.Scheme, funcr.New(func(_, line string) {
			api.mu.Lock()
			defer api.mu.Unlock()
			api.log.WriteString(line)
		}, funcr.Options{}))
		record(sink)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		require.NoError(t, sink.Start(ctx))
	})
	return api
}

var pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "dev"}}

func one(sink *Sink) { sink.Eventf(pod, nil, corev1.EventTypeNormal, "Held", "Hold", "note") }

func TestEventsThatDifferOnlyInTheirMessageAreAllKept(t *testing.T) {
	api := run(t, nil, func(sink *Sink) {
		sink.Eventf(pod, nil, corev1.EventTypeWarning, "InvalidSettings", "Reload", "line %d", 1)
		sink.Eventf(pod, nil, corev1.EventTypeWarning, "InvalidSettings", "Reload", "line %d", 2)
	})
	var notes []string
	for _, event := range api.stored {
		notes = append(notes, event.Note)
	}
	assert.ElementsMatch(t, []string{"line 1", "line 2"}, notes)
}

func TestARetryLoopMakesOneEventInTenMinutes(t *testing.T) {
	api := run(t, nil, func(sink *Sink) {
		for range 11 {
			one(sink)
			time.Sleep(time.Minute)
		}
	})
	assert.Len(t, api.stored, 2)
}

func TestTheSameMessageAboutAChangedObjectIsWrittenAgain(t *testing.T) {
	api := run(t, nil, func(sink *Sink) {
		one(sink)
		changed := pod.DeepCopy()
		changed.ResourceVersion = "2"
		sink.Eventf(changed, nil, corev1.EventTypeNormal, "Held", "Hold", "note")
	})
	assert.Len(t, api.stored, 2)
}

func TestAnEventOfAClusterScopedObjectGoesToTheDefaultNamespace(t *testing.T) {
	api := run(t, nil, func(sink *Sink) {
		sink.Eventf(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}, pod, corev1.EventTypeNormal, "Drained", "Machine", "note")
	})
	require.Len(t, api.stored, 1)
	for _, event := range api.stored {
		assert.Equal(t, "default", event.Namespace)
		assert.Equal(t, "Node", event.Regarding.Kind)
		assert.Equal(t, "dev", event.Related.Name)
	}
}

func TestOnlyFailuresThatMayBeTransientAreRetried(t *testing.T) {
	events := eventsv1.Resource("events")
	terminating := apierrors.NewForbidden(events, "", errors.New("the namespace is being terminated"))
	terminating.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
	for name, c := range map[string]struct {
		err            error
		stored, logged bool
	}{
		"no connection":         {err: errors.New("connection refused"), stored: true},
		"server error":          {err: apierrors.NewServiceUnavailable("starting"), stored: true},
		"throttled":             {err: apierrors.NewTooManyRequests("later", 1), stored: true},
		"denied":                {err: apierrors.NewForbidden(events, "", errors.New("no role")), logged: true},
		"terminating namespace": {err: terminating},
		"deleted namespace":     {err: apierrors.NewNotFound(corev1.Resource("namespaces"), "team")},
		"already written":       {err: apierrors.NewAlreadyExists(events, "dev")},
	} {
		t.Run(name, func(t *testing.T) {
			api := run(t, []error{c.err}, one)
			assert.Equal(t, c.stored, len(api.stored) == 1)
			assert.Equal(t, c.logged, api.log.Len() > 0, api.log.String())
		})
	}
}

func TestAnEventIsGivenUpOnInALongOutage(t *testing.T) {
	outage := make([]error, 100)
	for i := range outage {
		outage[i] = errors.New("connection refused")
	}
	api := run(t, outage, one)
	assert.Empty(t, api.stored)
	assert.Contains(t, api.log.String(), "connection refused")
}

func TestAFullQueueDropsEventsAndSaysHowMany(t *testing.T) {
	api := run(t, nil, func(sink *Sink) {
		for i := range capacity + 3 {
			sink.Eventf(pod, nil, corev1.EventTypeNormal, "Held", "Hold", "note %d", i)
		}
	})
	assert.Len(t, api.stored, capacity)
	assert.Contains(t, api.log.String(), `"count"=3`)
}
