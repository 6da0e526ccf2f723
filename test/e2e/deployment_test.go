//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestSSHWithoutATerminalSurvivesARollout(t *testing.T) {
	s := newSandbox(t).under(nodeTracker)
	deployment := s.newDeployment("remote", 3)
	deployment.Spec.Template.Spec.Containers[0].Command = []string{"sh", "-ec", "start-sshd 0.0.0.0; touch /tmp/listening; exec sleep infinity"}
	// The client runs in a pod of its own, so that no exec or port-forward holds the server's.
	laptop := s.newPod("laptop")
	delete(laptop.Labels, protectLabel)
	s.create(deployment, laptop)
	pod := &s.waitPods("remote", 3)[0]
	keys := s.sh(pod, "until [ -e /tmp/listening ]; do sleep 0.1; done; cd; tar -c .ssh | base64")
	s.sh(s.waitReady(laptop.Name), fmt.Sprintf("cd; echo '%s' | base64 -d | tar -x", keys))
	s.waitFree(pod)

	ssh := session{s.start("exec", "-i", laptop.Name, "--",
		"ssh", "-T", "-o", "HostName="+pod.Status.PodIP, "-o", "HostKeyAlias=[127.0.0.1]:2222", "self")}
	ssh.typeLine("tty")
	ssh.expect("not a tty", 1)
	s.waitHeldBy(pod, "connected by ssh")

	s.kubectl("rollout", "restart", "deployment/remote")
	s.waitRolledAround("remote", pod)
	ssh.typeLine("echo answer=$((6 * 7))")
	ssh.expect("answer=42", 1)

	ssh.logout()
	s.waitRolloutEnds("remote", pod)
}

func TestDeletionOfADeploymentWaitsForTheLogout(t *testing.T) {
	s := newSandbox(t).under(nodeTracker)
	s.create(s.newDeployment("doomed", 2))
	pods := s.waitPods("doomed", 2)
	held, idle := &pods[0], &pods[1]
	shell := s.login(held)
	s.waitHeld(held)

	s.kubectl("delete", "deployment/doomed")
	assert.Equal(t, "OwnerDeleted", s.waitCondition(held, deleteCondition).Reason)
	shell.expect("deletion of deployment/doomed", 1)
	s.waitGone(idle)
	s.requireUntouched(held)

	shell.logout()
	s.waitGone(held)
}

// waitRolledAround waits until a Deployment's rollout has a full set of new pods, and has asked for the held
// one, which is the only old pod left.
func (s *sandbox) waitRolledAround(name string, held *corev1.Pod) {
	s.t.Helper()
	const hash = appsv1.DefaultDeploymentUniqueLabelKey
	var deployment appsv1.Deployment
	require.NoError(s.t, s.get(name, &deployment))
	s.eventually("every pod but "+held.Name+" is replaced", func(c *assert.CollectT) {
		var pods corev1.PodList
		require.NoError(c, s.client.List(s.t.Context(), &pods, client.MatchingLabels{nameLabel: name}))
		var updated []corev1.Pod
		for _, pod := range pods.Items {
			if pod.UID != held.UID {
				require.NotEqual(c, held.Labels[hash], pod.Labels[hash], "pod %s is old", pod.Name)
				updated = append(updated, pod)
			}
		}
		require.EqualValues(c, *deployment.Spec.Replicas, countReady(updated), "new pods that are Ready")
	})
	s.requireUntouched(held)
	waiting := s.waitCondition(held, deleteCondition)
	assert.Equal(s.t, "Rollout", waiting.Reason)
	assert.Equal(s.t, "deployment/"+name, waiting.Message)
	s.requireUntouched(held)
}

// waitRolloutEnds only watches, so the rollout must end by itself.
func (s *sandbox) waitRolloutEnds(name string, held *corev1.Pod) {
	s.t.Helper()
	s.kubectl("rollout", "status", "deployment/"+name)
	s.waitGone(held)
}
