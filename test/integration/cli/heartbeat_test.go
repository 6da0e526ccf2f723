package cli

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// It is not parallel, since every namespace's status shows the policy.
func TestStatusAndWhyExplainHeartbeats(t *testing.T) {
	s := newSpace(t, "beats")
	apply := func(manifest string) { require.NoError(t, cluster.Apply(t.Context(), manifest)) }
	t.Cleanup(func() {
		_, err := cluster.Kubectl(context.Background(), "delete", "hbp", "--all")
		require.NoError(t, err)
	})
	apply(`
apiVersion: holdfast.dev/v1alpha1
kind: HeartbeatPolicy
metadata: {name: maps}
spec:
  target: {apiVersion: v1, kind: ConfigMap, namespaces: [beats], selector: {matchLabels: {pool: x}}}
  heartbeat: {field: .data.beat}
  staleAfter: 1s
  deletionGracePeriod: 1h
`)
	s.await("Forbidden", "status", "hbp")
	out, _, _ := s.run("doctor")
	assert.Contains(t, out, "error: heartbeatpolicy/maps: Forbidden: holdfast may not")
	assert.Contains(t, s.ok("why", "hbp/maps"), "Apply this ClusterRole")

	s.kubectl("create", "clusterrole", "maps", "--verb=get,list,watch,patch,delete", "--resource=configmaps")
	s.kubectl("label", "clusterrole", "maps", "holdfast.dev/aggregate-to-operator=true")
	s.kubectl("create", "configmap", "dead", "--from-literal=beat=1")
	s.kubectl("create", "configmap", "garbled", "--from-literal=beat=soon")
	assert.Equal(t, "No HeartbeatPolicy matches configmap/dead.\n", s.ok("why", "cm", "dead"))
	s.kubectl("label", "configmap", "dead", "garbled", "pool=x")
	s.await("configmap/dead", "status")
	assert.Regexp(t, `(?s)heartbeatpolicy/maps +Observing +ConfigMap +Report +2 +0 +1 +1\n.*\nconfigmap/dead +Stale +maps .*has stopped`, s.ok("status"))
	assert.Equal(t, "configmap/dead\n", s.ok("status", "marked", "-o", "name"))
	assert.Equal(t, "ReportOnly", s.ok("why", "configmaps/dead", "-o", "jsonpath={.blockers[*].reason}"))
	assert.Contains(t, s.ok("why", "cm/garbled"), "is not an RFC 3339")
	assert.Contains(t, s.fails("why", "nonsense/x"), `the cluster has no kind "nonsense"`)

	s.kubectl("patch", "hbp", "maps", "--type=merge", "-p", `{"spec": {"action": "Delete"}}`)
	s.await("Unless it recovers, it goes at", "why", "cm/dead")
	watch := s.start("status", "marked", "--watch")
	watch.await(`configmap/dead +Stale`)
	s.kubectl(strings.Fields(s.ok("why", "cm/dead", "-o", "jsonpath={.next[0].command}"))[1:]...)
	watch.await(`configmap/dead +Gone`)
	assert.Contains(t, s.ok("why", "cm/dead"), "it has the annotation holdfast.dev/exempt")

	pod := s.createPod("dev", "")
	s.kubectl("annotate", "pod", pod.Name, `holdfast.dev/marked-for-deletion={"policy": "pods", "reason": "it has never reported"}`)
	assert.Regexp(t, "marked for deletion by HeartbeatPolicy pods .*never reported", s.ok("why", "pod/dev"))

	s.kubectl("create", "role", "pods", "--verb=list", "--resource=pods")
	s.kubectl("create", "rolebinding", "pods", "--role=pods", "--user=tenant")
	s.await(`"items"`, "status", "--as=tenant", "-o", "json")
	assert.Contains(t, s.fails("status", "hbp", "--as=tenant"), "forbidden")
}
