package cli

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// applyWorkload makes a workload of one pod. meta and spec are further fields, each followed by a comma.
func (s space) applyWorkload(kind, name, meta, spec string) {
	s.Helper()
	require.NoError(s, cluster.Apply(s.Context(), fmt.Sprintf(`
apiVersion: apps/v1
kind: %s
metadata: {%s namespace: %s, name: %s}
spec: {%s selector: {matchLabels: {app: %[4]s}}, template: {metadata: {labels: {app: %[4]s}}, spec: %[6]s}}`, kind, meta, s.name, name, spec, podSpec)))
}

const protectAll = "labels: {holdfast.dev/protect: all},"

func TestADeploymentsRolloutIsExplainedAndFollowedPastItsProgressDeadline(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "deployment")
	s.applyWorkload("Deployment", "web", protectAll, "")
	s.await("pod/web-", "status", "deploy/web", "-o", "name")
	name := strings.TrimSpace(strings.TrimPrefix(s.ok("status", "deployments.v1.apps", "web", "-o", "name"), "pod/"))
	session := s.login(s.readyPod(name))
	assert.Equal(t, "all deployment/web", s.ok("status", "deploy/web", "-o", "jsonpath={.items[0].protect} {.items[0].protectFrom}"))
	for _, command := range [][]string{{"status"}, {"why"}, {"rollout", "status"}} {
		assert.Contains(t, s.fails(append(command, "deploy/absent")...), `deployment "absent" not found`)
	}

	s.kubectl("set", "image", "deploy/web", "app=app:2")
	follow := s.start("rollout", "status", "deploy/web")
	follow.await(`1 more to be removed\n  pod ` + name + ` is held, until .* at the latest: in use`)
	s.kubectl("patch", "deploy/web", "-p", `{"spec": {"progressDeadlineSeconds": 1}}`)
	follow.await("its progress deadline has passed")
	out := s.ok("why", "deploy/web")
	assert.Regexp(t, `(?s)^deployment/web has 1 of 2 pods held. Waiting.*The rollout of deployment/web has waited.*Deadline: .*--once`, out)
	assert.NotContains(t, out, "Heartbeat")
	extended := regexp.MustCompile(`the rollout of deployment/web waits until (\S+)`).FindStringSubmatch(s.ok("extend", name, "--by", "10m"))
	require.NotNil(t, extended)
	s.await(extended[1], "status", name, "-o", "jsonpath={.drain.deadline}")

	s.kubectl("create", "role", "pods", "--verb", "get,list", "--resource", "pods")
	s.kubectl("create", "rolebinding", "pods", "--role", "pods", "--user", "developer")
	s.await("=all on deployment/web", "why", "deploy/web", "--as", "developer")

	session.Logout()
	follow.await("deployment/web rollout complete")
	require.NoError(t, follow.wait())
}

func TestARollingUpdateStatefulSetIsFollowed(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "rolling")
	s.applyWorkload("StatefulSet", "dev", protectAll, "")
	session := s.login(s.readyPod("dev-0"))
	s.kubectl("set", "image", "sts/dev", "app=app:2")
	follow := s.start("rollout", "status", "sts/dev")
	follow.await(`0 of 1 pod updated\n  pod dev-0 is held`)
	session.Logout()
	follow.await("rollout complete")
	require.NoError(t, follow.wait())
	assert.Equal(t, "app:2", s.readyPod("dev-0").Spec.Containers[0].Image)
}

func TestAnOnDeleteSetShowsItsGroupAndPause(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "group")
	for _, name := range []string{"a", "b"} {
		s.applyWorkload("StatefulSet", name, protectAll+" annotations: {holdfast.dev/rollout-group: db},", "updateStrategy: {type: OnDelete},")
	}
	s.readyPod("b-0")
	s.login(s.readyPod("a-0"))
	s.kubectl("set", "image", "sts/a", "sts/b", "app=app:2")
	s.await(`StatefulSet a of the group "db" goes first`, "rollout", "status", "sts/b", "--watch=false")

	s.kubectl("annotate", "sts/a", "holdfast.dev/rollout-paused=true", "holdfast.dev/rollout-max-unavailable=2")
	s.await("has paused the rollout", "why", "sts/a")
	out := s.ok("why", "sts/a")
	assert.Regexp(t, `(?s)Pod group/a-0 is held.*starts no deadline.*rollout-paused-.*takes turns with b.*up to 2 pods`, out)
}
