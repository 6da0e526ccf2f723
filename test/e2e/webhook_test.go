//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestNoEvictionOrDeleteSucceedsAtTheFirstPrompt(t *testing.T) {
	const podsPerTracker, rounds = 5, 20
	s := newExclusiveSandbox(t) // Ten pods at once are load enough.
	var names []string
	for _, tracker := range trackers {
		for i := range podsPerTracker {
			pod := s.under(tracker).newPod(fmt.Sprintf("%s-%d", tracker, i))
			pod.Labels[protectLabel] = "all"
			s.create(pod)
			names = append(names, pod.Name)
		}
	}

	var refused, byWebhook atomic.Int32
	var pods sync.WaitGroup
	for _, name := range names {
		pods.Go(func() {
			t.Run(name, func(t *testing.T) {
				s := s.in(t)
				pod := s.waitReady(name)
				for range rounds {
					s.waitFree(pod)
					shell := s.login(pod)
					// Both are sent at once, so that neither comes after the other has had the pod probed.
					deleted := make(chan error, 1)
					go func() { deleted <- s.client.Delete(t.Context(), pod.DeepCopy()) }()
					err := s.evict(pod)
					s.requireDeleteRefusal(<-deleted)
					s.requireRefusal(err)
					refused.Add(1)
					if strings.Contains(err.Error(), evictionWebhook) {
						byWebhook.Add(1)
					}
					// Otherwise this round's hold could appear late, and protect the next round.
					s.waitCondition(pod, heldCondition)
					shell.logout()
				}
				s.requireUntouched(pod)
			})
		})
	}
	pods.Wait()
	t.Logf("the webhook refused %d of the evictions, and a budget the rest", byWebhook.Load())
	assert.EqualValues(t, 200, refused.Load(), "attempts that were refused")
}

func TestRefusalNamesWhoRanExec(t *testing.T) {
	underBothTrackers(t, func(t *testing.T, s *sandbox) {
		pod := s.startPod("shared")
		s.waitFree(pod)
		s.loginAs(pod, "ann@example.com")
		assert.Contains(t, s.waitEvent(pod, "Entered"), "ann@example.com")
		s.waitHeld(pod)

		err := s.evict(pod)
		s.requireRefusal(err)
		for _, part := range []string{evictionWebhook, "ann@example.com", "since 2", "release"} {
			assert.ErrorContains(t, err, part)
		}
	})
}

// loginAs lets a Kubernetes user into the sandbox's pods, and logs in as that user.
func (s *sandbox) loginAs(pod *corev1.Pod, user string) session {
	s.t.Helper()
	s.create(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "edit-"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "edit"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	})
	s.eventually(user+" may exec", func(c *assert.CollectT) {
		_, err := target.kubectl(s.t.Context(), "-n", s.namespace, "--as", user, "auth", "can-i", "create", "pods", "--subresource=exec")
		require.NoError(c, err)
	})
	return s.login(pod, "--as", user)
}

func TestWebhookReturnsAfterItsConfigurationIsReplaced(t *testing.T) {
	s := newExclusiveSandbox(t)
	pod := s.startPod("busy")
	s.login(pod)
	s.waitHeld(pod)
	shipped := repoRoot + "/config/webhook/configuration.yaml"
	s.cleanup(target.apply)

	s.kubectl("delete", "-f", shipped)
	s.eventually("only the PDB refuses", func(c *assert.CollectT) {
		require.ErrorContains(c, s.tryEviction(pod), "would violate the pod's disruption budget")
	})
	s.kubectl("apply", "-f", shipped) // The shipped file has no caBundle and no token.
	s.waitWebhookRefuses(pod)
}
