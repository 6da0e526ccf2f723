package bustest

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/recorder"
)

// NewManager returns a manager that needs no API server, listens on no port and dials nothing: every request
// of its clients fails, its cache and watches are empty, and its recorders discard their Events. It logs to t
// and lets tests reuse controller names. Its scheme is the global one of client-go.
//
// For reconcilers that need objects, use [NewManagerOn], or a real manager with the rest of this package.
func NewManager(t testing.TB) manager.Manager {
	t.Helper()
	mapper := newMapper(scheme.Scheme, meta.NewDefaultRESTMapper(nil))
	return newManager(t, mapper, manager.Options{
		Cache: cache.Options{NewInformer: newEmptyInformer},
		NewClient: func(config *rest.Config, options client.Options) (client.Client, error) {
			// The empty cache would tell a reconciler that its object was deleted.
			options.Cache = nil
			return client.New(config, options)
		},
	})
}

// NewManagerOn is like [NewManager], but over c, a fake client of controller-runtime. The manager has the
// scheme of c, its watches see the objects of c and their changes, and its field indexes are added to c. Its
// client, API reader and cache all read c directly, so a read is never stale.
//
// A custom kind counts as namespaced unless the RESTMapper of c says otherwise. Add every kind that is watched
// to the scheme beforehand, even an unstructured one, since a scheme is not safe to change while in use.
//
// Importing this package raises watch.DefaultChanSize of apimachinery to at least 10,000 for the whole test binary.
// A fake client panics when more events than that wait in a watch, and a loop of writes can outrun the default.
func NewManagerOn(t testing.TB, c client.WithWatch) manager.Manager {
	t.Helper()
	mgr := newManager(t, newMapper(c.Scheme(), c.RESTMapper()), manager.Options{
		Scheme:    c.Scheme(),
		NewClient: func(*rest.Config, client.Options) (client.Client, error) { return c, nil },
		NewCache: func(config *rest.Config, options cache.Options) (cache.Cache, error) {
			return newClientCache(c, config, options)
		},
	})
	mgr.reader = c
	return mgr
}

// testManager is a real manager that tells [Start] what was added to it.
type testManager struct {
	manager.Manager
	reader client.Reader
	added  runnables
}

func newManager(t testing.TB, mapper meta.RESTMapper, options manager.Options) *testManager {
	t.Helper()
	options.Logger = testLogger(t)
	options.Metrics = metricsserver.Options{BindAddress: "0"}
	options.Controller = config.Controller{SkipNameValidation: new(true)}
	options.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mapper, nil }
	mgr, err := manager.New(&rest.Config{Host: "http://bustest.invalid", Transport: offline{}}, options)
	if err != nil {
		t.Fatalf("bustest: creating the manager: %v", err)
	}
	return &testManager{Manager: mgr, reader: mgr.GetAPIReader()}
}

func (m *testManager) Add(r manager.Runnable) error {
	if s, ok := r.(*startup); ok {
		s.added = &m.added
		return nil
	}
	return m.Manager.Add(m.added.track(r))
}

func (m *testManager) Start(ctx context.Context) error {
	m.added.markStarted()
	return m.Manager.Start(ctx)
}

func (m *testManager) GetAPIReader() client.Reader { return m.reader }

// GetEventRecorder discards Events, which a real recorder would keep trying to send.
func (*testManager) GetEventRecorder(string) recorder.EventRecorder { return &events.FakeRecorder{} }

func (*testManager) GetEventRecorderFor(string) record.EventRecorder { return &record.FakeRecorder{} }

type offline struct{}

func (offline) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		_ = request.Body.Close()
	}
	return nil, errors.New("bustest: this manager has no API server; use a fake client or a real manager")
}

// testLogger logs to t until the test ends. A manager's goroutines can log just after it has stopped, and
// logging to a finished test panics.
func testLogger(t testing.TB) logr.Logger {
	var mu sync.Mutex
	ended := false
	t.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		ended = true
	})
	return funcr.New(func(prefix, args string) {
		mu.Lock()
		defer mu.Unlock()
		if !ended {
			t.Log(prefix, args)
		}
	}, funcr.Options{})
}
