//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// cert-manager is not installed, so this checks only that the overlay's parts name each other.
func TestCertManagerOverlayRendersConsistently(t *testing.T) {
	t.Parallel()
	manifests, err := target.kubectl(t.Context(), "kustomize", repoRoot+"/config/cert-manager")
	require.NoError(t, err)
	type certificate struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			SecretName string                 `json:"secretName"`
			DNSNames   []string               `json:"dnsNames"`
			IssuerRef  corev1.ObjectReference `json:"issuerRef"`
		} `json:"spec"`
	}
	cert := only[certificate](t, manifests, "Certificate")
	issuer := only[metav1.PartialObjectMetadata](t, manifests, cert.Spec.IssuerRef.Kind)
	webhooks := only[registrationv1.ValidatingWebhookConfiguration](t, manifests, "ValidatingWebhookConfiguration")
	operator := only[appsv1.Deployment](t, manifests, "Deployment")

	assert.Equal(t, issuer.Name, cert.Spec.IssuerRef.Name)
	assert.Equal(t, issuer.Namespace, cert.Namespace)
	assert.Equal(t, operator.Namespace, cert.Namespace)
	assert.Equal(t, cert.Namespace+"/"+cert.Name, webhooks.Annotations["cert-manager.io/inject-ca-from"])
	require.Len(t, webhooks.Webhooks, 3)
	for _, webhook := range webhooks.Webhooks {
		service := webhook.ClientConfig.Service
		assert.Contains(t, cert.Spec.DNSNames, service.Name+"."+service.Namespace+".svc")
	}

	pod := operator.Spec.Template.Spec
	volume := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Secret != nil && v.Secret.SecretName == cert.Spec.SecretName })
	require.NotEqual(t, -1, volume, "no volume has the certificate's Secret")
	container := pod.Containers[0]
	mount := slices.IndexFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == pod.Volumes[volume].Name })
	require.NotEqual(t, -1, mount, "the certificate is not mounted")
	assert.Subset(t, container.Args, []string{
		"run", "--webhook-bind-address=:9443", "--webhook-cert-dir=" + container.VolumeMounts[mount].MountPath,
	})
}

// only decodes the one manifest of a kind.
func only[T any](t *testing.T, manifests, kind string) T {
	t.Helper()
	var found []T
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		var header metav1.TypeMeta
		require.NoError(t, yaml.Unmarshal([]byte(document), &header))
		if header.Kind == kind {
			var object T
			require.NoError(t, yaml.Unmarshal([]byte(document), &object))
			found = append(found, object)
		}
	}
	require.Len(t, found, 1, kind)
	return found[0]
}
