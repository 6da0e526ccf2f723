package holds

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/manual"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

func TestANamespaceLimitedOperatorNeedsNoClusterWideRights(t *testing.T) {
	ownOperator(t)
	inside, outside := newSpace(t), newSpace(t)
	inside.Kubectl("create", "rolebinding", "limited", "--clusterrole=holdfast", "--user=limited")
	kubeconfig, err := cluster.UserKubeconfig("limited")
	require.NoError(t, err)
	op := startOperator(t, operatorproc.Options{Settings: fastPolls, Kubeconfig: kubeconfig, Args: []string{"--watch-namespaces", inside.Namespace}})

	outside.Create(protectedPod("dev"))
	inside.heldPod("dev")
	set := protectedSet("db", 1)
	inside.runSet(set)
	inside.setImage(set, "app:2")
	inside.awaitRolledOut(set)
	assert.False(t, hold.Enrolled(outside.pod("dev")))
	assert.NotContains(t, op.Logs(), "forbidden")
}

func TestWithEveryFeatureOffTheOperatorNeedsNoRights(t *testing.T) {
	t.Parallel()
	kubeconfig, err := cluster.UserKubeconfig("nobody")
	require.NoError(t, err)
	op := startOperator(t, operatorproc.Options{
		Kubeconfig: kubeconfig, Settings: "features: {holds: off, rollouts: off, heartbeats: off, machines: off, mirrors: off, signals: off}",
	})
	require.NoError(t, op.Stop())
	assert.NotContains(t, op.Logs(), "forbidden")
}

func TestSecureMetricsAndTargetsAnswerOnlyThoseWhoMayGetThem(t *testing.T) {
	ownOperator(t)
	address, err := loopback.Reserve()
	require.NoError(t, err)
	defer address.Release()
	op := startOperator(t, operatorproc.Options{Args: []string{"--metrics-secure", "--webhook-bind-address", address.Port(9443)}})
	s := newSpace(t)
	s.Kubectl("create", "serviceaccount", "prometheus")
	s.Kubectl("create", "clusterrolebinding", s.Namespace, "--clusterrole=holdfast-metrics-reader", "--serviceaccount="+s.Namespace+":prometheus")

	var published corev1.Secret
	require.NoError(t, api.Get(t.Context(), types.NamespacedName{Namespace: operatorproc.Namespace, Name: "holdfast-tracker-tls"}, &published))
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(published.Data["ca.crt"]))
	scraper := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "holdfast-metrics.holdfast-system.svc"}}}
	defer scraper.CloseIdleConnections()
	server := strings.Replace(op.MetricsURL, "http:", "https:", 1)
	get := func(path, token string) int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server+path, nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := scraper.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode
	}

	good, unbound := s.Kubectl("create", "token", "prometheus"), s.Kubectl("create", "token", "default")
	assert.Equal(t, http.StatusInternalServerError, get("/metrics", "guess"), "controller-runtime's answer to a token that the API server rejects")
	for _, path := range []string{"/metrics", "/debug/watchers"} {
		assert.Equal(t, http.StatusUnauthorized, get(path, ""), path)
		assert.Equal(t, http.StatusForbidden, get(path, unbound), path)
		s.Eventually("the reader to get "+path, func() bool { return get(path, good) == http.StatusOK })
	}

	s.heldPod("dev")
	command := manual.Command(t, "docs/reference/operator.md", "kubectl get --raw")
	command = strings.NewReplacer("https://localhost:8443", server, `"$TOKEN"`, good, "'", "").Replace(command)
	assert.Contains(t, s.Kubectl(strings.Fields(command)[1:]...), s.Namespace+"/dev")
	all := s.Kubectl("get", "--raw", "/debug/watchers", "--server", server, "--insecure-skip-tls-verify", "--token", good)
	for _, watcher := range []string{"tty", "heartbeat", "instance", "machine", "orphan", "remote"} {
		assert.Contains(t, all, `"`+watcher+`"`)
	}
	_, err = cluster.Kubectl(t.Context(), "get", "--raw", "/debug/watchers?state=idle", "--server", server, "--insecure-skip-tls-verify", "--token", good)
	assert.ErrorContains(t, err, `unknown state "idle"; allowed: present, absent, unknown`)
}
