package bustest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/bustest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newTopic() *bus.Topic[string, string] {
	return bus.NewTopic("names", func(name string) string { return name })
}

func observe(f func(key string) error) *bustest.Observed[string] {
	return bustest.Observe(reconcile.TypedFunc[string](func(_ context.Context, key string) (reconcile.Result, error) {
		return reconcile.Result{}, f(key)
	}))
}

func run(t *testing.T, f func(key string) error) (*bus.Topic[string, string], *bustest.Observed[string]) {
	mgr, topic, observed := bustest.NewManager(t), newTopic(), observe(f)
	require.NoError(t, builder.TypedControllerManagedBy[string](mgr).Named("names").WatchesRawSource(topic.Source("names")).Complete(observed))
	bustest.Start(t, mgr)
	return topic, observed
}

// failures records what would have failed a test.
type failures struct {
	testing.TB
	messages chan string
}

func (f failures) Errorf(format string, args ...any) { f.messages <- fmt.Sprintf(format, args...) }
func (f failures) Fatalf(format string, args ...any) { f.Errorf(format, args...) }

func TestInjectReturnsTheErrorOrPanicOfTheReconcile(t *testing.T) {
	refused := errors.New("refused")
	topic, observed := run(t, func(key string) error {
		switch key {
		case "error":
			return reconcile.TerminalError(refused)
		case "panic":
			panic("boom")
		}
		return nil
	})
	_, err := bustest.Inject(t, topic, observed, "error")
	require.ErrorIs(t, err, refused)
	_, err = bustest.Inject(t, topic, observed, "panic")
	require.ErrorContains(t, err, "panicked")
	_, err = bustest.Inject(t, topic, observed, "fine")
	require.NoError(t, err)
}

func TestInjectIgnoresEarlierReconcilesAndOtherKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		observed := observe(func(key string) error {
			began := time.Since(start)
			time.Sleep(time.Second)
			return fmt.Errorf("%s at %s", key, began)
		})
		go func() {
			for _, key := range []string{"a", "b", "a"} {
				_, _ = observed.Reconcile(t.Context(), key)
			}
		}()
		synctest.Wait()
		_, err := bustest.Inject(t, newTopic(), observed, "a")
		require.EqualError(t, err, "a at 2s")
	})
}

func TestInjectSaysWhyItTimedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := failures{t, make(chan string, 1)}
		observed := observe(func(string) error { <-t.Context().Done(); return nil })
		_, _ = bustest.Inject(f, newTopic(), observed, "a")
		assert.Contains(t, <-f.messages, "no reconcile of a began within 30s")

		time.AfterFunc(time.Second, func() { _, _ = observed.Reconcile(t.Context(), "b") })
		_, _ = bustest.Inject(f, newTopic(), observed, "b")
		assert.Contains(t, <-f.messages, "reconcile of b began but has not returned")
	})
}

func TestTheManagersClientsSayThatThereIsNoServer(t *testing.T) {
	err := bustest.NewManager(t).GetAPIReader().List(t.Context(), &corev1.PodList{})
	require.ErrorContains(t, err, "this manager has no API server")
}

func TestStartReportsAFailedManager(t *testing.T) {
	f, mgr := failures{t, make(chan string, 1)}, bustest.NewManager(t)
	require.NoError(t, mgr.Add(manager.RunnableFunc(func(context.Context) error { return errors.New("broken") })))
	bustest.Start(f, mgr)
	assert.Contains(t, <-f.messages, "broken")
}
