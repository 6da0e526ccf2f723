//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// It follows the example in docs/guides/mirrors.md, with this cluster as its own destination.
func TestMirrorSampleBringsADeletedNetworksStateBack(t *testing.T) {
	s := newSandbox(t)
	kubectl := func(args ...string) string {
		out, err := target.kubectl(t.Context(), args...)
		require.NoError(t, err)
		return strings.TrimSpace(out)
	}
	sample := func(name string) string { return filepath.Join(repoRoot, "config", "samples", "mirror", name) }

	kubectl("create", "namespace", "backups")
	s.deleteAtEnd("namespace", "backups", "--wait=false")
	kubectl("apply", "-n", "backups", "-k", filepath.Join(repoRoot, "config", "destination"))
	file := filepath.Join(t.TempDir(), "vault.yaml")
	ca := kubectl("get", "configmap", "kube-root-ca.crt", "-n", "default", "-o", `go-template={{index .data "ca.crt"}}`)
	server := "https://" + kubectl("get", "service", "kubernetes", "-n", "default", "-o", "jsonpath={.spec.clusterIP}")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"vault": {Server: server, CertificateAuthorityData: []byte(ca)}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"mirror": {Token: kubectl("create", "token", "holdfast-mirror", "-n", "backups")}},
		Contexts:       map[string]*clientcmdapi.Context{"vault": {Cluster: "vault", AuthInfo: "mirror"}},
		CurrentContext: "vault",
	}, file))
	kubectl("create", "secret", "generic", "vault", "-n", "holdfast-system", "--from-file=kubeconfig="+file)
	s.deleteAtEnd("secret", "vault", "-n", "holdfast-system")
	for _, name := range []string{"network-crd.yaml", "mirror.yaml"} {
		kubectl("apply", "-f", sample(name))
		s.deleteAtEnd("-f", sample(name))
	}
	kubectl("wait", "--for=condition=Established", "crd/networks.example.com")

	s.kubectl("apply", "-f", sample("network.yaml"))
	s.kubectl("create", "secret", "generic", "vpn", "--from-literal=key=open sesame")
	s.kubectl("patch", "network", "prod", "--subresource=status", "--type=merge", "-p",
		`{"status": {"state": {"serial": 9007199254740993}, "resources": [{"name": "vpn", "resourceRef": {"apiVersion": "v1", "kind": "Secret", "name": "vpn"}}]}}`)
	// The Secret's address for the destination is meant for pods.
	list := []string{"state", "list", "networks", "--destination-context", target.context}
	s.eventually("the Network is stored", func(c *assert.CollectT) {
		require.Contains(c, s.holdfast(c, list...), "network.example.com/prod", s.holdfast(c, "why", "mirror/networks"))
	})

	s.kubectl("delete", "network/prod", "secret/vpn")
	s.kubectl("apply", "-f", sample("network.yaml"))
	assert.Contains(t, s.holdfast(t, "state", "restore", "networks", "--destination-context", target.context), "1 restored")
	assert.Equal(t, "9007199254740993", s.kubectl("get", "network", "prod", "-o", "jsonpath={.status.state.serial}"))
	assert.Equal(t, "open sesame", s.kubectl("get", "secret", "vpn", "-o", "go-template={{.data.key | base64decode}}"))
}
