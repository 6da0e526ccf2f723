//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/test/rig/binaries"
)

// sandboxLabel is on every pod that a test builds, with the namespace as its value.
// It confines a drain to that test's pods.
const sandboxLabel = "e2e.holdfast.dev/sandbox"

// sandbox is one test's namespace, under restricted pod security. Its methods end the test on failure.
type sandbox struct {
	t         testing.TB
	namespace string
	exclusive bool
	client    client.Client
	// tracker is the one that covers the pods built from now on.
	tracker tracker
}

// newSandbox is for a test that touches only its own namespace. The test runs in parallel.
func newSandbox(t *testing.T) *sandbox {
	t.Helper()
	t.Parallel()
	s := newExclusiveSandbox(t)
	s.exclusive = false
	return s
}

// tracker is one of the two ways in which the operator sees into a pod.
type tracker string

const (
	sidecar     tracker = "sidecar"
	nodeTracker tracker = "node"
)

var trackers = []tracker{sidecar, nodeTracker}

// underBothTrackers runs test twice in parallel, each time in a new sandbox.
func underBothTrackers(t *testing.T, test func(*testing.T, *sandbox)) {
	t.Parallel()
	for _, tracker := range trackers {
		t.Run(string(tracker), func(t *testing.T) { test(t, newSandbox(t).under(tracker)) })
	}
}

// under returns the same sandbox, building pods for another tracker.
func (s *sandbox) under(tracker tracker) *sandbox {
	other := *s
	other.tracker = tracker
	return &other
}

// in returns the same sandbox, reporting to a subtest.
func (s *sandbox) in(t testing.TB) *sandbox {
	other := *s
	other.t = t
	return &other
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// newExclusiveSandbox is for a test that cordons a node or disturbs the operator. No other test runs meanwhile.
func newExclusiveSandbox(t testing.TB) *sandbox {
	t.Helper()
	name := notInNames.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "e2e-" + name[:min(len(name), 40)] + "-",
		Labels: map[string]string{
			"pod-security.kubernetes.io/enforce": "restricted",
			"pod-security.kubernetes.io/warn":    "restricted",
		},
	}}
	require.NoError(t, target.Create(t.Context(), namespace))
	s := &sandbox{t: t, namespace: namespace.Name, exclusive: true, tracker: sidecar, client: client.NewNamespacedClient(target, namespace.Name)}
	s.cleanup(func(ctx context.Context) error {
		if t.Failed() {
			t.Log(target.report("-n", s.namespace, "get", "statefulsets,pods,pdb", "-o", "wide", "--show-labels"),
				target.report("-n", s.namespace, "events"))
		}
		return target.Delete(ctx, namespace)
	})
	s.eventually("the default service account exists, without which pods are rejected", func(c *assert.CollectT) {
		require.NoError(c, s.get("default", &corev1.ServiceAccount{}))
	})
	return s
}

// cleanup runs undo when the test ends, by which time the test's own context is cancelled.
func (s *sandbox) cleanup(undo func(context.Context) error) {
	s.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		assert.NoError(s.t, undo(ctx), "cleaning up")
	})
}

// eventually repeats check until its assertions hold.
func (s *sandbox) eventually(what string, check func(*assert.CollectT)) {
	s.t.Helper()
	require.EventuallyWithT(s.t, check, patience, pollInterval, "waiting until %s", what)
}

func (s *sandbox) create(objects ...client.Object) {
	s.t.Helper()
	for _, object := range objects {
		require.NoError(s.t, s.client.Create(s.t.Context(), object))
	}
}

func (s *sandbox) get(name string, into client.Object) error {
	return s.client.Get(s.t.Context(), client.ObjectKey{Name: name}, into)
}

// kubectl runs in the sandbox's namespace and returns standard output.
func (s *sandbox) kubectl(args ...string) string {
	s.t.Helper()
	return s.query(s.t, args...)
}

// query is kubectl for use inside eventually, where an error must fail only the one attempt.
func (s *sandbox) query(t require.TestingT, args ...string) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	out, err := target.kubectl(ctx, append([]string{"-n", s.namespace}, args...)...)
	require.NoError(t, err)
	return out
}

// waitPrints waits until kubectl's output matches a regular expression.
func (s *sandbox) waitPrints(want string, args ...string) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("kubectl %v prints %q", args, want), func(c *assert.CollectT) { require.Regexp(c, want, s.query(c, args...)) })
}

// deleteAtEnd runs `kubectl delete` when the test ends. Later calls run first.
func (s *sandbox) deleteAtEnd(args ...string) {
	s.cleanup(func(ctx context.Context) error {
		_, err := target.kubectl(ctx, append([]string{"-n", s.namespace, "delete", "--ignore-not-found"}, args...)...)
		return err
	})
}

// holdfast runs the command line, built from the working tree, and returns all that it prints.
func (s *sandbox) holdfast(t require.TestingT, args ...string) string {
	s.t.Helper()
	binary, err := binaries.Build(s.t.Context(), "holdfast")
	require.NoError(t, err)
	args = append(args, "--kubeconfig", target.kubeconfig, "--context", target.context)
	out, err := exec.CommandContext(s.t.Context(), binary, args...).CombinedOutput()
	require.NoError(t, err, "holdfast %v: %s", args, out)
	return string(out)
}

// sh runs a script in the pod's shell container, with no terminal, and returns its output.
func (s *sandbox) sh(pod *corev1.Pod, script string) string {
	s.t.Helper()
	return strings.TrimSpace(s.kubectl("exec", pod.Name, "-c", shellContainer, "--", "sh", "-ec", script))
}
