//go:build configtools

package monitoring

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/process"
	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

// An exporter feeds a real Prometheus, whose rule fires into a real Alertmanager. Only the samples' addresses
// change, and the interval of the one that has no wake.
func TestTheSignalSamplesWithARealPrometheusAndAlertmanager(t *testing.T) {
	t.Parallel()
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{NoControllerManager: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Stop()) })
	address, err := loopback.Reserve()
	require.NoError(t, err)
	t.Cleanup(address.Release)
	wake, prometheus, alertmanager := address.Port(8082), address.Port(9090), address.Port(9093)
	operator, err := operatorproc.Start(t.Context(), cluster, operatorproc.Options{Args: []string{"--wake-bind-address=" + wake}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, operator.Stop()) })

	s, dir := testspace.New(t, cluster), t.TempDir()
	write := func(name, content string) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	local := strings.NewReplacer("prometheus.monitoring:9090", prometheus, "alertmanager.monitoring:9093", alertmanager, "interval: 30s", "interval: 200ms",
		"holdfast-wake.holdfast-system", wake, "/etc/alertmanager/wake/token", write("token", "wake-token\n"))
	sample := func(name string) string {
		data, err := os.ReadFile("../../../config/samples/signal/" + name)
		require.NoError(t, err)
		return local.Replace(string(data))
	}
	var trouble atomic.Int32
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "disk_failing{node=\"a\"} %d\ndisk_failing{node=\"b\"} 0\noverheating{node=\"b\"} %[1]d\n", trouble.Load())
	}))
	defer exporter.Close()

	serve(s, alertmanager, "prometheus-alertmanager", "--cluster.listen-address=", "--storage.path", filepath.Join(dir, "alerts"),
		"--config.file", write("alertmanager.yaml", sample("alertmanager-receiver.yaml")))
	rules := write("rules.yaml", "groups: [{name: nodes, rules: [{alert: NodeOverheating, expr: overheating > 0}]}]")
	server := serve(s, prometheus, "prometheus", "--storage.tsdb.path", filepath.Join(dir, "series"), "--config.file", write("prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}
scrape_configs: [{job_name: nodes, static_configs: [{targets: [%q]}]}]`, rules, alertmanager, exporter.Listener.Addr())))

	for _, name := range []string{"a", "b", "c"} {
		s.Create(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	s.Kubectl("-n", operatorproc.Namespace, "create", "secret", "generic", "alertmanager-wake", "--from-file", filepath.Join(dir, "token"))
	s.Apply(sample("prometheus.yaml") + "---\n" + sample("alertmanager.yaml"))
	// Its next poll is now five minutes away, so only a wake can explain what follows.
	s.Kubectl("wait", "--for=condition=Ready", "--timeout=90s", "signal/overheating", "signal/disk-failing")
	await := func(want string) {
		s.Eventually("the effects "+want, func() bool {
			var nodes corev1.NodeList
			require.NoError(t, s.API.List(t.Context(), &nodes))
			var effects []string
			for _, n := range nodes.Items {
				if slices.ContainsFunc(n.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == "example.com/disk" }) {
					effects = append(effects, n.Name+" is tainted")
				}
				for _, c := range n.Status.Conditions {
					effects = append(effects, fmt.Sprintf("%s has %s=%s", n.Name, c.Type, c.Status))
				}
			}
			return strings.Join(effects, ", ") == want
		})
	}
	trouble.Store(1)
	await("a is tainted, b has Overheating=True")
	trouble.Store(0)
	await("")

	trouble.Store(1)
	await("a is tainted, b has Overheating=True")
	server.Kill()
	s.Kubectl("wait", "--for=condition=Known=False", "--timeout=90s", "signal/disk-failing")
	await("a is tainted, b has Overheating=True")
}

// serve starts Prometheus or Alertmanager until the test ends.
func serve(s *testspace.Space, listen, name string, args ...string) *process.Process {
	server, err := process.Start(exec.Command(tool(s.T, name), append(args, "--web.listen-address", listen)...))
	require.NoError(s, err)
	s.Cleanup(server.Kill)
	require.NoError(s, server.AwaitHTTP(s.Context(), http.DefaultClient, "http://"+listen+"/-/ready"))
	return server
}
