package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

// simulatedSidecar answers for a pod on a Machine's Node, which has no kubelet. The caller must Close it.
type simulatedSidecar struct {
	*httptest.Server
	logins atomic.Int64
}

func newSimulatedSidecar() *simulatedSidecar {
	s := &simulatedSidecar{}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintf(w, `{"total": %d}`, s.logins.Load()) })
	s.Server = httptest.NewServer(routes)
	return s
}

// enter is a loginFunc.
func (s *simulatedSidecar) enter(context.Context, *corev1.Pod) (func(), error) {
	s.logins.Store(1)
	return func() { s.logins.Store(0) }, nil
}

// simulatePod puts a pod on such a Node, and reports it as running. With a sidecar it has opted in.
func (w *world) simulatePod(ctx context.Context, name, node string, answers *simulatedSidecar) (*corev1.Pod, error) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: w.podSpec(sidecar)}
	if answers != nil {
		pod.ObjectMeta = optedIn(name, map[string]string{hold.AnnotationTrackerPort: fmt.Sprint(answers.Listener.Addr().(*net.TCPAddr).Port)})
	}
	// Kubernetes would delete the pods of a Node that has been silent for some minutes.
	pod.Spec.NodeName, pod.Spec.Tolerations = node, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	if err := w.create(ctx, pod); err != nil {
		return nil, err
	}
	const status = `{"status": {"phase": "Running", "podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}}`
	return pod, await(ctx, "a status for pod "+name, func(ctx context.Context) error {
		return w.api.Status().Patch(ctx, pod, client.RawPatch(types.StrategicMergePatchType, []byte(status)))
	})
}

// removePod is what a kubelet does once a pod has stopped.
func (w *world) removePod(ctx context.Context, pod *corev1.Pod) error {
	return await(ctx, "the removal of pod "+pod.Name, func(ctx context.Context) error {
		return client.IgnoreNotFound(w.api.Delete(ctx, pod, client.GracePeriodSeconds(0)))
	})
}
