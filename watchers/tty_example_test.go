package watchers_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/watchers"
)

func ExampleTTYWatcher() {
	// This stands for the holdfast-tracker sidecar of the pod.
	tracker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"total": 1, "sessions": [{"user": "root", "command": "bash", "idleSeconds": 5}]}`)
	}))
	defer tracker.Close()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "dev", Name: "shell"}}

	watcher, err := watchers.NewTTYWatcher(watchers.TTYConfig{
		Topic: bus.NewObjectTopic[*corev1.Pod]("pods"),
		List:  func(context.Context) ([]*corev1.Pod, error) { return []*corev1.Pod{pod}, nil },
		Locate: func(context.Context, *corev1.Pod) (watchers.TTYEndpoints, error) {
			// In an operator this is the pod's IP and the sidecar's port.
			sidecar, err := netip.ParseAddrPort(tracker.Listener.Addr().String())
			return watchers.TTYEndpoints{Sidecar: sidecar, IdleTimeout: time.Hour}, err
		},
		Tuning: watchers.Tuning{Timeout: 10 * time.Second},
	})
	must(err)

	must(watcher.Sweep(context.Background())) // In an operator: mgr.Add(watcher).
	seen := watcher.Get(pod)
	fmt.Println(seen.State, seen.Value[0].User, seen.Value[0].Command)
	// Output: present root bash
}
