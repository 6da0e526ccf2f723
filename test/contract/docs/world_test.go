//go:build configtools

package docs

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/process"
	"github.com/holdfast-operator/holdfast/test/rig/simnode"
)

// world is what a reader has: a shell with our commands, a cluster with the node worker-3, and a
// second cluster. The node only pretends to run the operator's pods, so a process does their work.
type world struct {
	// whole is the test that outlasts every page.
	whole           *testing.T
	shell           *shell
	cluster, second *controlplane.ControlPlane
	node            *simnode.Node
	operator        *operatorproc.Operator
}

func newWorld(t *testing.T) *world {
	log.SetLogger(logr.Discard())
	w := &world{whole: t, shell: newShell(t)}
	var starting errgroup.Group
	start := func(into **controlplane.ControlPlane, options controlplane.Options) {
		starting.Go(func() (err error) {
			if *into, err = controlplane.Start(t.Context(), options); err == nil {
				t.Cleanup(func() { assert.NoError(t, (*into).Stop()) })
			}
			return err
		})
	}
	// Without this flag the API server would call a webhook at its Service's address, which is not ours.
	flags := []string{"--enable-aggregator-routing"}
	start(&w.cluster, controlplane.Options{APIServerFlags: flags})
	start(&w.second, controlplane.Options{APIServerFlags: flags, NoControllerManager: true})
	for _, name := range []string{"holdfast", "holdfast-tracker", "holdfast-agent", "holdfast-provider-local"} {
		program, err := binaries.Build(t.Context(), name)
		if assert.NoError(t, err) {
			w.shell.offer(t, program)
		}
	}
	require.NoError(t, starting.Wait())
	w.shell.offer(t, filepath.Join(w.cluster.Assets, "kubectl"))
	w.writeKubeconfig()

	var err error
	w.node, err = simnode.Start(t.Context(), w.cluster, simnode.Options{Name: "worker-3"})
	require.NoError(t, err)
	t.Cleanup(w.node.Stop)
	return w
}

// writeKubeconfig gives the clusters the names that the pages use.
func (w *world) writeKubeconfig() {
	merged := clientcmdapi.NewConfig()
	merged.CurrentContext = "old"
	for name, cluster := range map[string]*controlplane.ControlPlane{"old": w.cluster, "new": w.second, "vault": w.second} {
		own, err := clientcmd.LoadFromFile(cluster.Kubeconfig)
		require.NoError(w.whole, err)
		current := own.Contexts[own.CurrentContext]
		merged.Clusters[name], merged.AuthInfos[name] = own.Clusters[current.Cluster], own.AuthInfos[current.AuthInfo]
		merged.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	require.NoError(w.whole, clientcmd.WriteToFile(*merged, filepath.Join(w.shell.home, ".kube", "config")))
}

// startOperator needs the install to be there. The webhooks are served, since certificates come with
// them, but not routed: the pages apply their configuration again.
func (p *page) startOperator() {
	p.Helper()
	operator, err := operatorproc.Start(p.Context(), p.cluster, operatorproc.Options{
		LeaderElect: true, Args: []string{"--webhook-bind-address=" + p.address().Port(9443)},
		Settings: "watchers: {tty: {interval: 200ms, timeout: 10s}, heartbeat: {interval: 500ms, timeout: 30s}, instance: {interval: 1s}, remote: {interval: 1s}}\nmirrors: {debounce: 100ms}\n",
	})
	require.NoError(p, err)
	p.operator = operator
	p.whole.Cleanup(func() {
		operator.Kill()
		for line := range strings.Lines(operator.Logs()) {
			if p.whole.Failed() && strings.Contains(line, `"level":"error"`) {
				p.whole.Log("the operator logged:", line)
			}
		}
	})
}

func (p *page) address() *loopback.Address {
	p.Helper()
	address, err := loopback.Reserve()
	require.NoError(p, err)
	p.whole.Cleanup(address.Release)
	return address
}

// sh runs a command of the script's own.
func (p *page) sh(format string, args ...any) string {
	p.Helper()
	command := fmt.Sprintf(format, args...)
	out, err := p.shell.run(p.Context(), command)
	require.NoError(p, err, "%s\n%s", command, out)
	return out
}

// await repeats a command until it succeeds and prints the pattern.
func (p *page) await(command, pattern string) {
	p.Helper()
	require.EventuallyWithT(p, func(c *assert.CollectT) {
		out, err := p.shell.run(p.Context(), command)
		require.NoError(c, err, out)
		require.Regexp(c, pattern, out)
	}, patience, tick, command)
}

// background starts a command that runs until it is killed, or the last page is done.
func (p *page) background(command string) *process.Process {
	p.Helper()
	started, err := p.shell.start(p.whole.Context(), "exec "+command)
	require.NoError(p, err)
	p.whole.Cleanup(started.Kill)
	return started
}

func (p *page) awaitOutput(output func() string, pattern string) {
	p.Helper()
	want := regexp.MustCompile(pattern)
	require.EventuallyWithT(p, func(c *assert.CollectT) { require.Regexp(c, want, output()) }, patience, tick)
}

func (p *page) write(name, content string) {
	p.Helper()
	require.NoError(p, os.WriteFile(filepath.Join(p.shell.dir, name), []byte(content), 0o600))
}

// login opens a terminal in a pod, and returns once that holds it.
func (p *page) login(name string) (*corev1.Pod, *simnode.Session) {
	p.Helper()
	p.await("kubectl get pod "+name, "Running")
	pod, err := p.cluster.Clientset.CoreV1().Pods("default").Get(p.Context(), name, metav1.GetOptions{})
	require.NoError(p, err)
	session, err := p.node.Login(pod)
	require.NoError(p, err)
	p.Cleanup(session.Logout)
	p.await("holdfast status "+name, "Held")
	return pod, session
}
