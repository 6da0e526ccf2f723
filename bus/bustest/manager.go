// Package bustest lets a test inject an event into a running manager and wait for the reconcile that it
// causes.
package bustest

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// NewManager returns a manager that needs no API server, listens on no port and dials nothing: every request
// of its clients fails. It logs to t and lets tests reuse controller names. Give reconcilers that need
// objects a fake client, or use a real manager with the rest of this package.
func NewManager(t testing.TB) manager.Manager {
	t.Helper()
	mgr, err := manager.New(&rest.Config{Host: "http://bustest.invalid", Transport: offline{}}, manager.Options{
		Logger:     testLogger(t),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		t.Fatalf("bustest: creating the manager: %v", err)
	}
	return mgr
}

// Start runs mgr in the background and returns at once. The test's cleanup stops the manager and waits for
// it. An error from the manager fails the test.
func Start(t testing.TB, mgr manager.Manager) {
	t.Helper()
	// Not t.Context, which would stop the manager ahead of later cleanups.
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := mgr.Start(ctx); err != nil {
			t.Errorf("bustest: the manager failed: %v", err)
		}
	}()
	t.Cleanup(func() {
		cancel()
		<-stopped
	})
}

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
