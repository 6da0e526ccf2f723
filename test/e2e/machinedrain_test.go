//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	child "github.com/holdfast-operator/holdfast/test/rig/process"
)

const drainWorkloads = `
{apiVersion: v1, kind: Pod, metadata: {name: ordinary}, spec: {containers: [{name: idle, image: "holdfast-pause:dev"}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: guarded, labels: {app: guarded}}, spec: {containers: [{name: idle, image: "holdfast-pause:dev"}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: guard}, spec: {minAvailable: 1, selector: {matchLabels: {app: guarded}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: critical}, spec: {priorityClassName: system-cluster-critical, containers: [{name: idle, image: "holdfast-pause:dev"}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: daemon}
spec:
  selector: {matchLabels: {app: daemon}}
  template: {metadata: {labels: {app: daemon}}, spec: {containers: [{name: idle, image: "holdfast-pause:dev"}]}}
---
apiVersion: holdfast.dev/v1alpha1
kind: Provider
metadata: {name: local}
spec: {url: "http://127.0.0.1:8090", tokenSecretRef: {name: local-provider, key: token}, allowedNamespaces: [default]}
---
{apiVersion: holdfast.dev/v1alpha1, kind: Machine, metadata: {name: worker}, spec: {providerRef: {name: local}}}
`

// The shared node runs the operator and the other tests, so this one drains a node of its own.
func TestARealNodeIsDrainedInOrderAndDeleted(t *testing.T) {
	t.Parallel()
	n := startSpareNode(t)
	holdfast := n.runOperatorAndProvider()
	workloads := filepath.Join(t.TempDir(), "workloads.yaml")
	require.NoError(t, os.WriteFile(workloads, []byte(drainWorkloads), 0o600))
	n.run("kubectl", "apply", "-f", workloads)
	n.prints(`(?s)(1/1 +Running.*){4}`, "kubectl", "get", "pods")
	n.prints(`Running +True`, "kubectl", "get", "machine", "worker")

	// As a cloud's controller manager would.
	id := n.run("kubectl", "get", "machine", "worker", "-o", "jsonpath={.status.providerID}")
	n.run("kubectl", "patch", "node", "node-1", "-p", fmt.Sprintf(`{"spec": {"providerID": %q}}`, id))
	n.prints(`Machine default/worker claims it`, holdfast, "why", "node/node-1")

	watch := n.start("kubectl", "get", "pods", "--watch", "--output-watch-events", "-o",
		`jsonpath={.type} {.object.metadata.name} {.object.metadata.deletionTimestamp} {.object.status.phase}{"\n"}`)
	n.watched(watch, `ADDED ordinary`)
	n.run("kubectl", "delete", "node", "node-1", "--wait=false")
	n.watched(watch, `DELETED ordinary`)
	n.prints(`(?s)stage 2 of 4.*Pod default/guarded is covered by PodDisruptionBudget guard`, holdfast, "why", "machine/worker")
	n.prints(`EvictionRefused`, "kubectl", "get", "machine", "worker")
	t.Log("\n" + n.run(holdfast, "why", "machine/worker"))
	assert.Contains(t, n.run("kubectl", "get", "node", "node-1", "-o", "jsonpath={.spec.taints}"), "holdfast.dev/terminating")
	assert.Equal(t, "running", strings.ToLower(n.run("kubectl", "get", "machine", "worker", "-o", "jsonpath={.status.instanceState}")))
	require.NotRegexp(t, `(guarded|daemon\S*|critical) \d`, watch.Logs(), "a pod was evicted past the budget, or before its turn")

	n.run("kubectl", "delete", "pdb", "guard")
	n.prints(`^$`, "kubectl", "get", "machines,nodes", "-o", "name")
	// A drain goes on once a pod has stopped, which the kubelet reports just before it removes the pod.
	const stopped = ` \S+ (Succeeded|Failed)`
	assert.Less(t, n.watched(watch, `guarded`+stopped), n.watched(watch, `daemon\S* \d`), "the daemon goes after ordinary pods")
	assert.Less(t, n.watched(watch, `daemon\S*`+stopped), n.watched(watch, `critical \d`), "the critical pod goes after the daemon")
	n.watched(watch, `DELETED critical`)
	assert.NotContains(t, n.run("kubectl", "events"), "PodDeleted", "every pod went by eviction")
	n.prints(`^$`, "ctr", "--namespace", "k8s.io", "tasks", "list", "--quiet")
	assert.NotContains(t, n.run("ps", "-e", "-o", "args"), "holdfast-agent --credential")
}

// spareNode is a second one-node cluster. Whatever is started in it ends with it.
type spareNode struct {
	t   *testing.T
	dir string
}

func startSpareNode(t *testing.T) *spareNode {
	shared := os.Getenv("CLUSTER_DIR")
	if shared == "" || filepath.Dir(target.kubeconfig) != shared {
		t.Skip("it deletes a node, so it runs only beside the local one")
	}
	// Inside the shared node's folder, so that it goes with that even if the test is killed.
	n := &spareNode{t, filepath.Join(shared, "spare")}
	script := func(verb string) {
		out, err := n.script(context.Background(), verb).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	script("down")
	t.Cleanup(func() { script("down") })
	script("up")
	return n
}

// runOperatorAndProvider starts both as processes, the operator with its own account's rights. It returns holdfast's path.
func (n *spareNode) runOperatorAndProvider() string {
	build := func(name string) string {
		path, err := binaries.Build(n.t.Context(), name)
		require.NoError(n.t, err)
		return path
	}
	config := filepath.Join(repoRoot, "config")
	n.run("kubectl", "apply", "-f", filepath.Join(config, "default", "namespace.yaml"))
	for _, part := range []string{"crd", "admission", "rbac"} {
		n.run("kubectl", "apply", "-n", operatorNamespace, "-k", filepath.Join(config, part))
	}
	token, kubeconfig := filepath.Join(n.dir, "provider-token"), filepath.Join(n.dir, "operator-kubeconfig")
	require.NoError(n.t, os.WriteFile(token, []byte(rand.Text()), 0o600))
	n.run("kubectl", "-n", operatorNamespace, "create", "secret", "generic", "local-provider", "--from-file=token="+token)
	n.run("cp", filepath.Join(n.dir, "kubeconfig"), kubeconfig)
	n.run("kubectl", "--kubeconfig", kubeconfig, "config", "set-credentials", "admin", "--token", n.run("kubectl", "-n", operatorNamespace, "create", "token", operatorName))

	holdfast := build("holdfast")
	n.start(holdfast, "run", "--kubeconfig", kubeconfig)
	n.start("env", "PATH="+filepath.Dir(build("holdfast-agent")), build("holdfast-provider-local"),
		"--listen", "127.0.0.1:8090", "--dir", filepath.Join(n.dir, "instances"), "--token-file", token)
	return holdfast
}

func (n *spareNode) script(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(repoRoot, "test", "rig", "cluster", "cluster.sh"), args...)
	cmd.Env = append(os.Environ(), "CLUSTER_DIR="+n.dir)
	return cmd
}

func (n *spareNode) output(t require.TestingT, args ...string) string {
	var stderr strings.Builder
	cmd := n.script(n.t.Context(), append([]string{"run"}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%v: %s", args, &stderr)
	return strings.TrimSpace(string(out))
}

func (n *spareNode) run(args ...string) string { return n.output(n.t, args...) }

func (n *spareNode) prints(want string, args ...string) {
	n.t.Helper()
	require.EventuallyWithT(n.t, func(c *assert.CollectT) { require.Regexp(c, want, n.output(c, args...)) }, patience, 2*pollInterval, "%v", args)
}

func (n *spareNode) start(args ...string) *child.Process {
	p, err := child.Start(n.script(context.Background(), append([]string{"run"}, args...)...))
	require.NoError(n.t, err)
	n.t.Cleanup(func() {
		if n.t.Failed() {
			n.t.Logf("%v printed:\n%s", args, p.Tail())
		}
	})
	return p
}

// watched waits until the pattern has been printed, and returns where it first was.
func (n *spareNode) watched(watch *child.Process, pattern string) int {
	n.t.Helper()
	want := regexp.MustCompile(pattern)
	require.Eventually(n.t, func() bool { return want.MatchString(watch.Logs()) }, patience, pollInterval, "waiting for %s", pattern)
	return want.FindStringIndex(watch.Logs())[0]
}
