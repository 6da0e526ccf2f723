//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestMetricsServiceAnswersOnlyAReader(t *testing.T) {
	s := newSandbox(t)
	scrape := s.forwardMetrics("service/holdfast-metrics")
	reader := s.readerToken()
	s.eventually("a reader gets the metrics", func(c *assert.CollectT) {
		status, metrics := scrape(c, reader)
		require.Equal(c, http.StatusOK, status)
		require.Contains(c, metrics, "\nholdfast_")
	})
	for token, want := range map[string]int{"": http.StatusUnauthorized, s.token("default"): http.StatusForbidden} {
		status, metrics := scrape(t, token)
		assert.Equal(t, want, status)
		assert.NotContains(t, metrics, "holdfast_")
	}
}

// waitMetric waits until an operator pod's metrics have the line.
func (s *sandbox) waitMetric(operator *corev1.Pod, line string) {
	s.t.Helper()
	scrape, reader := s.forwardMetrics("pod/"+operator.Name), s.readerToken()
	s.eventually(operator.Name+" reports "+line, func(c *assert.CollectT) {
		_, metrics := scrape(c, reader)
		require.Contains(c, metrics, "\n"+line+"\n")
	})
}

// forwardMetrics returns a function that scrapes over verified TLS. It forwards a port, because the API
// server's proxy drops the token.
func (s *sandbox) forwardMetrics(resource string) func(t require.TestingT, token string) (int, string) {
	s.t.Helper()
	var secret corev1.Secret
	require.NoError(s.t, target.Get(s.t.Context(), client.ObjectKey{Namespace: operatorNamespace, Name: "holdfast-tracker-tls"}, &secret))
	verified := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "holdfast-metrics." + operatorNamespace + ".svc"}
	require.True(s.t, verified.RootCAs.AppendCertsFromPEM(secret.Data["ca.crt"]))
	scraper := &http.Client{Transport: &http.Transport{TLSClientConfig: verified}, Timeout: patience}

	forward := s.start("-n", operatorNamespace, "port-forward", "--address=127.0.0.1", resource, ":8443")
	forward.expect(" -> ", 1)
	url := "https://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(forward.output.String()) + "/metrics"
	return func(t require.TestingT, token string) (int, string) {
		request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, url, nil)
		require.NoError(t, err)
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		response, err := scraper.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, string(body)
	}
}

// readerToken returns the token of a new account that may read metrics.
func (s *sandbox) readerToken() string {
	s.t.Helper()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{GenerateName: "scraper-"}}
	s.create(account)
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "e2e-scraper-"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "holdfast-metrics-reader"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.namespace, Name: account.Name}},
	}
	require.NoError(s.t, target.Create(s.t.Context(), binding))
	s.cleanup(func(ctx context.Context) error { return target.Delete(ctx, binding) })
	return s.token(account.Name)
}

func (s *sandbox) token(account string) string {
	return strings.TrimSpace(s.kubectl("create", "token", account))
}

// waitLeader returns the operator pod that holds the Lease.
func (s *sandbox) waitLeader() *corev1.Pod {
	s.t.Helper()
	var leader *corev1.Pod
	s.eventually("a running operator pod leads", func(c *assert.CollectT) {
		var lease coordinationv1.Lease
		require.NoError(c, target.Get(s.t.Context(), operatorKey, &lease))
		require.NotNil(c, lease.Spec.HolderIdentity)
		pods, err := target.podsNamed(s.t.Context(), operatorName)
		require.NoError(c, err)
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return strings.HasPrefix(*lease.Spec.HolderIdentity, pod.Name) })
		require.NotEqual(c, -1, i, "the Lease is held by %q", *lease.Spec.HolderIdentity)
		leader = &pods[i]
	})
	return leader
}
