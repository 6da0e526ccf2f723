package suite_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
)

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := cluster.Kubectl(t.Context(), args...)
	require.NoError(t, err)
	return out
}

func namespace(t *testing.T) string {
	t.Helper()
	name := "test-" + rand.String(5)
	kubectl(t, "create", "namespace", name)
	return name
}

func TestIdentitiesHaveOnlyWhatRBACGrants(t *testing.T) {
	ns := namespace(t)
	kubectl(t, "-n", ns, "create", "serviceaccount", "robot")
	robot, err := cluster.ServiceAccountKubeconfig(t.Context(), ns, "robot")
	require.NoError(t, err)
	user, err := cluster.UserKubeconfig("tenant", "tenants")
	require.NoError(t, err)
	listPods := func(kubeconfig string) error {
		_, err := cluster.Kubectl(t.Context(), "--kubeconfig", kubeconfig, "-n", ns, "get", "pods")
		return err
	}
	require.ErrorContains(t, listPods(robot), `"system:serviceaccount:`+ns+`:robot" cannot list`)
	require.ErrorContains(t, listPods(user), `"tenant" cannot list`)

	// "view" has rules only once the controller manager has aggregated them.
	kubectl(t, "-n", ns, "create", "rolebinding", "view", "--clusterrole=view", "--group=tenants", "--serviceaccount="+ns+":robot")
	assert.Eventually(t, func() bool { return listPods(robot) == nil && listPods(user) == nil }, patience, tick)
}

func TestAPIServerCallsAWebhookOnLoopback(t *testing.T) {
	ns := namespace(t)
	pair, err := cluster.ServingCertificate(net.IPv4(127, 0, 0, 1))
	require.NoError(t, err)
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(&admission.Webhook{
		Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
			return admission.Denied("the test says no")
		}),
	})
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	defer server.Close()

	_, err = cluster.Clientset.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(t.Context(), &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: ns},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name:                    "deny.example.com",
			ClientConfig:            admissionv1.WebhookClientConfig{URL: &server.URL, CABundle: cluster.CABundle()},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": ns}},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}},
			}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	assert.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := cluster.Kubectl(t.Context(), "-n", ns, "create", "secret", "generic", "x", "--dry-run=server")
		assert.ErrorContains(c, err, "the test says no")
	}, patience, tick)
}

func TestAPIServerRestartKeepsDataAndControllers(t *testing.T) {
	before := namespace(t)
	require.ErrorContains(t, cluster.StartAPIServer(t.Context()), "already running")
	cluster.StopAPIServer()
	_, err := cluster.Clientset.CoreV1().Namespaces().Get(t.Context(), before, metav1.GetOptions{})
	require.Error(t, err)

	require.NoError(t, cluster.StartAPIServer(t.Context()))
	kubectl(t, "get", "namespace", before)
	after := namespace(t)
	assert.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := cluster.Clientset.CoreV1().ServiceAccounts(after).Get(t.Context(), "default", metav1.GetOptions{})
		assert.NoError(c, err)
	}, patience, tick)
}

func TestASecondControlPlaneIsSeparateAndCleansUp(t *testing.T) {
	ns := namespace(t)
	other, err := controlplane.Start(t.Context(), controlplane.Options{NoControllerManager: true})
	require.NoError(t, err)
	defer func() { assert.NoError(t, other.Stop()) }()
	_, err = other.Kubectl(t.Context(), "get", "namespace", ns)
	assert.ErrorContains(t, err, "NotFound")
	assert.NotContains(t, other.Logs(), "--- kube-controller-manager")

	require.NoError(t, other.Stop())
	assert.NoDirExists(t, other.Dir)
	_, err = other.Clientset.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{})
	assert.Error(t, err)
}

func TestAFailedStartQuotesTheComponent(t *testing.T) {
	_, err := controlplane.Start(t.Context(), controlplane.Options{APIServerFlags: []string{"--no-such-flag"}})
	assert.ErrorContains(t, err, "unknown flag: --no-such-flag")
}
