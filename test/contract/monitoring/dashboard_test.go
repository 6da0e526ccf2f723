//go:build configtools

package monitoring

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/simnode"
	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

func TestEveryQueryFindsDataInARealPrometheus(t *testing.T) {
	t.Parallel()
	tool(t, "prometheus")
	log.SetLogger(logr.Discard())
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Stop()) })
	address, err := loopback.Reserve()
	require.NoError(t, err)
	t.Cleanup(address.Release)
	free, err := address.FreePorts(2)
	require.NoError(t, err)
	operator, err := operatorproc.Start(t.Context(), cluster, operatorproc.Options{
		Settings: "watchers: {tty: {interval: 500ms, timeout: 10s}, heartbeat: {interval: 500ms}, instance: {interval: 1s}, remote: {interval: 1s}}",
		Args:     []string{"--metrics-secure", "--webhook-bind-address=" + free[0]},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, operator.Stop()) })
	s := testspace.New(t, cluster)
	s.Kubectl("-n", operatorproc.Namespace, "apply", "-f", configDir+"scraper.yaml")
	// This control plane runs no token controller, which is what fills such a Secret.
	account := s.Kubectl("-n", operatorproc.Namespace, "get", "secret/holdfast-scraper", "-o", `jsonpath={.metadata.annotations.kubernetes\.io/service-account\.name}`)
	token := strings.TrimSpace(s.Kubectl("-n", operatorproc.Namespace, "create", "token", account))
	s.Kubectl("-n", operatorproc.Namespace, "patch", "secret/holdfast-scraper", "--patch", fmt.Sprintf(`{"stringData": {"token": %q}}`, token))
	startPrometheus(s, free[1], strings.TrimPrefix(operator.MetricsURL, "http://"))
	useEveryFeature(s)

	// The first shows that a series keeps its own namespace, though the target has that label too.
	queries := []string{fmt.Sprintf(`holdfast_held_pods{namespace=%q} == 1`, s.Namespace)}
	for _, panel := range read[struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
	}](t, configDir+"dashboard.json").Panels {
		require.Equal(t, panel.Type == "row", len(panel.Targets) == 0, panel.Title)
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	require.Greater(t, len(queries), 1)
	// promtool makes its series up, so only this shows that the alerts' metrics and labels exist.
	for _, r := range rules(t) {
		series := regexp.MustCompile(`holdfast_\w+`).FindString(r.Expr) + "{"
		if by := regexp.MustCompile(`by \((.*?)\)`).FindStringSubmatch(r.Expr); by != nil {
			series += strings.ReplaceAll(by[1], ",", `!="",`) + `!=""`
		}
		queries = append(queries, series+"}")
	}
	for _, query := range queries {
		s.Eventually("data for "+query, func() bool { return hasData(s, free[1], query) })
	}
}

// startPrometheus scrapes as the Prometheus operator would have it, given our ServiceMonitor.
func startPrometheus(s *testspace.Space, listen, target string) {
	type secretKey struct{ Name, Key string }
	type endpoint struct {
		Scheme        string
		HonorLabels   bool
		Authorization struct{ Credentials secretKey }
		TLSConfig     struct {
			ServerName string
			CA         struct{ Secret secretKey }
		}
	}
	e := read[struct {
		Spec struct{ Endpoints []endpoint }
	}](s.T, configDir+"service_monitor.yaml").Spec.Endpoints[0]
	dir := s.TempDir()
	write := func(name string, data []byte) string {
		require.NoError(s, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		return filepath.Join(dir, name)
	}
	mount := func(ref secretKey) string {
		var secret corev1.Secret
		s.Eventually("Secret "+ref.Name, func() bool {
			return s.API.Get(s.Context(), client.ObjectKey{Namespace: operatorproc.Namespace, Name: ref.Name}, &secret) == nil && len(secret.Data[ref.Key]) > 0
		})
		return write(ref.Name, secret.Data[ref.Key])
	}
	config := write("prometheus.yaml", fmt.Appendf(nil, `
scrape_configs:
  - job_name: holdfast-metrics
    scrape_interval: 2s
    scheme: %s
    honor_labels: %t
    authorization: {credentials_file: %q}
    tls_config: {ca_file: %q, server_name: %q}
    static_configs: [{targets: [%q], labels: {namespace: holdfast-system, pod: holdfast-0}}]
`, e.Scheme, e.HonorLabels, mount(e.Authorization.Credentials), mount(e.TLSConfig.CA.Secret), e.TLSConfig.ServerName, target))
	serve(s, listen, "prometheus", "--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"))
}

func hasData(s *testspace.Space, server, query string) bool {
	response, err := (&http.Client{Timeout: time.Minute}).PostForm("http://"+server+"/api/v1/query", url.Values{"query": {query}})
	require.NoError(s, err)
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Value [2]json.RawMessage }
		}
	}
	require.NoError(s, json.NewDecoder(response.Body).Decode(&answer))
	require.Empty(s, answer.Error, query)
	for _, sample := range answer.Data.Result {
		if string(sample.Value[1]) != `"NaN"` {
			return true
		}
	}
	return false
}

// useEveryFeature leaves a pod held against a drain, another idle, a policy, a mirror and a Signal at work, and a Machine terminating.
func useEveryFeature(s *testspace.Space) {
	node, err := simnode.Start(s.Context(), s.Cluster, simnode.Options{})
	require.NoError(s, err)
	s.Cleanup(node.Stop)
	cloud := fakeprovider.New()
	s.Cleanup(cloud.Close)
	cloud.SetLinger(true)
	manifests, err := os.ReadFile("testdata/features.yaml")
	require.NoError(s, err)
	s.Apply(strings.NewReplacer("$NAMESPACE", s.Namespace, "$URL", cloud.URL, "$TOKEN", cloud.Token).Replace(string(manifests)))

	s.Eventually("an instance", func() bool { return cloud.Live() == 1 })
	s.Kubectl("delete", "machines", "--all", "--wait=false")

	pod := &corev1.Pod{}
	s.Eventually("a running pod", func() bool { return s.Get("dev-0", pod) && podstatus.IsTrue(pod, corev1.PodReady) })
	_, err = node.Login(pod)
	require.NoError(s, err)
	// This operator's webhooks are not registered, so the test records the refused eviction.
	patch := podstatus.NewPatch(pod).Unlocked()
	patch.SetCondition(hold.StartDrain(pod, nil, "drainer", time.Now()))
	require.NoError(s, patch.Apply(s.Context(), s.API))
}
