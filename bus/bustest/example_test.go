package bustest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/bustest"
	"github.com/holdfast-operator/holdfast/watchers"
)

func Example() {
	t := &exampleT{} // in a test, its *testing.T
	defer t.finish()
	topic := bus.NewObjectTopic[*corev1.Pod]("pods")
	reconciler := reconcile.Func(func(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
		fmt.Println("reconciling", request)
		return reconcile.Result{RequeueAfter: time.Hour}, nil
	})

	mgr, observed := bustest.NewManager(t), bustest.Observe(reconciler)
	if err := builder.ControllerManagedBy(mgr).Named("pods").WatchesRawSource(topic.Source("pods")).Complete(observed); err != nil {
		t.Fatalf("building the controller: %v", err)
	}
	bustest.Start(t, mgr)
	result, err := bustest.Inject(t, topic, observed, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "dev", Name: "shell"}})

	fmt.Println(result.RequeueAfter, err)
	// Output:
	// reconciling dev/shell
	// 1h0m0s <nil>
}

// A reconciler reads a Service from the fake client, and the injected observation from its poller.
func ExampleInjectObservation() {
	t := &exampleT{} // in a test, its *testing.T
	defer t.finish()
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "dev", Name: "web"}}
	mgr := bustest.NewManagerOn(t, fake.NewFakeClient(service))
	poller, err := watchers.NewPoller(watchers.Config[reconcile.Request, *corev1.Service, int]{
		Name:  "backends",
		Topic: bus.NewObjectTopic[*corev1.Service]("backends"),
		List:  func(context.Context) ([]*corev1.Service, error) { return nil, nil },
		Probe: func(context.Context, *corev1.Service) (watchers.State, int, error) { panic("not called") },
	})
	if err != nil {
		t.Fatalf("creating the poller: %v", err)
	}
	observed := bustest.Observe(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		var service corev1.Service
		if err := mgr.GetClient().Get(ctx, request.NamespacedName, &service); err != nil {
			return reconcile.Result{}, err
		}
		return reconcile.Result{RequeueAfter: time.Duration(poller.Get(&service).Value) * time.Minute}, nil
	}))
	if err := builder.ControllerManagedBy(mgr).For(service).WatchesRawSource(poller.Topic().Source("drainer")).Complete(observed); err != nil {
		t.Fatalf("building the controller: %v", err)
	}
	bustest.Start(t, mgr)

	result, err := bustest.InjectObservation(t, poller, observed, service, watchers.Observation[int]{State: watchers.Present, Value: 3})

	fmt.Println(result.RequeueAfter, err)
	// Output: 3m0s <nil>
}

// exampleT stands in for the *testing.T that an example does not have.
type exampleT struct {
	testing.TB
	cleanups []func()
}

func (*exampleT) Helper()                           {}
func (*exampleT) Log(...any)                        {}
func (*exampleT) Logf(string, ...any)               {}
func (*exampleT) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
func (*exampleT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *exampleT) Cleanup(f func())                { t.cleanups = append([]func(){f}, t.cleanups...) }

func (t *exampleT) finish() {
	for _, f := range t.cleanups {
		f()
	}
}
