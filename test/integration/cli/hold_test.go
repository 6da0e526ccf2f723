package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

func TestHoldByHandAndItsRelease(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "byhand")
	pod, editor := s.createPod("dev", ""), s.tenant("edit")
	for args, want := range map[string]string{
		"":                             "say when the hold ends",
		"--for 1h --until 18:00":       "not both",
		"--for 0s":                     "at least 1s",
		"--until 2020-01-01T00:00:00Z": "has passed",
		"--for 1h":                     "kubectl label pod/dev -n byhand --overwrite holdfast.dev/protect=all",
	} {
		assert.Contains(t, editor.fails(append([]string{"hold", "dev"}, strings.Fields(args)...)...), want)
	}

	s.kubectl("label", "namespace", s.name, "holdfast.dev/protect=all")
	s.awaitState("dev", "Idle")
	editor.ok("release", "dev")
	s.awaitState("dev", "Released")
	assert.Regexp(t, `held until .* \(in 120m\), and its release was undone\n`, editor.ok("hold", "dev", "--for", "2h", "--reason", "backup\x1b[2J"))
	s.awaitState("dev", "Held")
	assert.True(t, apierrors.IsTooManyRequests(s.evict("dev")))
	out := editor.ok("why", "dev")
	assert.Regexp(t, `(?s)held by hand until .* for "backup.*release pod/dev -n byhand .*=all on namespace/byhand`, out)
	assert.NotContains(t, out, "\x1b")

	// The settings are in no ConfigMap here, so only the operator knows the maximum.
	late := hold.Timestamp(time.Now().Add(48 * time.Hour))
	editor.await("not until "+late+" as asked", "hold", "dev", "--until", late)

	s.login(pod)
	s.await("Active", "status", "dev", "-o", "jsonpath={.activity.state}")
	out = editor.all("release", "dev")
	assert.Regexp(t, `^pod/dev released from its hold by hand\nNote: (pod/dev is still held \(in use.*--once|the operator)`, out)
	for _, key := range []string{hold.AnnotationRelease, hold.AnnotationHoldUntil, hold.AnnotationHoldReason} {
		assert.NotContains(t, s.readyPod("dev").Annotations, key)
	}
}

// This test holds every pod on the node, so it is not parallel.
func TestHoldOfANode(t *testing.T) {
	s, target := newSpace(t, "byhand-node"), "node/"+node.Name
	require.NoError(t, cluster.Apply(t.Context(), "kind: Node\napiVersion: v1\nmetadata: {name: empty}\nspec: {unschedulable: true}"))
	assert.Contains(t, s.all("hold", "node", "empty", "--for", "1h"), "has no opted-in pod")
	s.kubectl("delete", "node", "empty")
	s.createPod("dev", protect)

	assert.Regexp(t, `held until .*, with \d+ opted-in pods?\n`, s.ok("hold", target, "--for", "1h"))
	s.awaitState("dev", "Held")
	assert.Regexp(t, `(?s)comes from `+target+`.*release `+target, s.ok("why", "dev"))
	assert.Contains(t, s.all("release", "dev", "--dry-run"), "from "+target)
	assert.Contains(t, s.tenant("view").ok("why", "dev"), "Node that you may not read")
	assert.Contains(t, s.fails("release", target, "--once"), "are for pods")

	assert.Equal(t, target+" released from its hold by hand\n", s.ok("release", target))
	s.awaitState("dev", "Idle")
	assert.Equal(t, target+" was not held by hand\n", s.ok("release", target))
}

func TestIdleForListsOnlyWhatIsSafeToDelete(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "idle")
	s.createPod("unused", protect)
	s.createPod("kept", protect)
	s.createPod("plain", "")
	s.login(s.createPod("busy", protect))
	s.login(s.createPod("used", protect)).Logout()
	s.ok("hold", "kept", "--for", "1h")
	s.await("pod/unused\npod/used\n", "status", "--idle-for", "1s", "-o", "name")
	assert.Equal(t, "pod/unused\npod/used\n", s.ok("status", "--idle-for", "1s", "-o", "name"))
	assert.Regexp(t, `busy .* now\nkept .* never in \w+\nunused .* never in \w+\nused .* ago\n`, s.ok("status"))
	assert.JSONEq(t, `{"kind": "List", "items": []}`, s.ok("status", "used", "--idle-for", "3d", "-o", "json"))
	assert.Contains(t, s.fails("status", "machines", "--idle-for", "3d"), "lists pods")
	assert.Contains(t, s.tenant("view").all("status", "--idle-for", "1s"), "DO NOT DELETE")
}
