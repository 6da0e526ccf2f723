//go:build e2e

package e2e

import (
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const endMarker = "e2e.holdfast.dev/end-of-history"

// recordPods watches the sandbox's pods. A claim with "never" in it needs this, since polling can
// miss a moment. The function returned ends the recording and gives the pods as they were at the
// start and after every change until then. It fails the test if the watch broke.
func (s *sandbox) recordPods() (stop func() [][]corev1.Pod) {
	s.t.Helper()
	var list corev1.PodList
	require.NoError(s.t, s.client.List(s.t.Context(), &list))
	watcher, err := target.Watch(s.t.Context(), &corev1.PodList{},
		&client.ListOptions{Namespace: s.namespace, Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	require.NoError(s.t, err)

	marker := rand.Text()
	history := [][]corev1.Pod{list.Items}
	done := make(chan error, 1)
	go func() {
		defer watcher.Stop()
		for event := range watcher.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				done <- fmt.Errorf("the watch failed: %v", event.Object)
				return
			}
			if pod.Annotations[endMarker] == marker {
				done <- nil
				return
			}
			pods := slices.DeleteFunc(slices.Clone(history[len(history)-1]), func(p corev1.Pod) bool { return p.UID == pod.UID })
			if event.Type != watch.Deleted {
				pods = append(pods, *pod)
			}
			history = append(history, pods)
		}
		done <- fmt.Errorf("the watch closed after %d changes", len(history)-1)
	}()

	return func() [][]corev1.Pod {
		s.t.Helper()
		// Events arrive in order, so once this change is seen, all earlier ones have been.
		s.kubectl("annotate", "pods", "--all", "--overwrite", endMarker+"="+marker)
		select {
		case err := <-done:
			require.NoError(s.t, err)
		case <-time.After(patience):
			require.FailNow(s.t, "the watch did not catch up")
		}
		return history
	}
}
