//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var machineSamples = filepath.Join(repoRoot, "config", "samples", "machines")

// It follows the example in docs/guides/machines.md, but for the Service's address: the node has no DNS.
// It is exclusive because doctor, in another test, would find the Provider before it is Ready.
func TestMachineSamplesRunASetWhoseAgentsUseTheirOwnCredentials(t *testing.T) {
	s := newExclusiveSandbox(t)
	sample := filepath.Join(machineSamples, "local-provider.yaml")
	manifests, err := os.ReadFile(sample)
	require.NoError(t, err)
	s.cleanup(func(ctx context.Context) error {
		// In this order: Machines need their provider to terminate.
		for _, args := range [][]string{{"machinesets", "--all", "-n", s.namespace}, {"-f", sample}, {"secret", "local-provider", "-n", operatorNamespace}} {
			if _, err := target.kubectl(ctx, append([]string{"delete", "--ignore-not-found"}, args...)...); err != nil {
				return err
			}
		}
		return nil
	})
	require.NoError(t, target.applyText(t.Context(), target.withImages(string(manifests))))
	s.waitPrints(`^False`, "get", "provider", "local", "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)

	address := s.kubectl("-n", operatorNamespace, "get", "service", "local-provider", "-o", "jsonpath={.spec.clusterIP}")
	cert, key := filepath.Join(t.TempDir(), "tls.crt"), filepath.Join(t.TempDir(), "tls.key")
	out, err := exec.CommandContext(t.Context(), "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=local-provider",
		"-addext", "subjectAltName=IP:"+address, "-keyout", key, "-out", cert).CombinedOutput()
	require.NoError(t, err, "%s", out)
	s.kubectl("-n", operatorNamespace, "create", "secret", "generic", "local-provider", "--from-literal=token="+rand.Text(), "--from-file="+cert, "--from-file="+key)
	ca := s.kubectl("-n", operatorNamespace, "get", "secret", "local-provider", "-o", `jsonpath={.data.tls\.crt}`)
	s.kubectl("patch", "provider", "local", "--type=merge", "-p", fmt.Sprintf(`{"spec": {"url": "https://%s:8443", "caBundle": %q}}`, address, ca))

	s.kubectl("apply", "-f", filepath.Join(machineSamples, "machineset.yaml"))
	s.waitPrints(`(?s)(NamespaceNotAllowed.*){3}`, "get", "machines")
	s.kubectl("patch", "provider", "local", "--type=merge", "-p", fmt.Sprintf(`{"spec": {"allowedNamespaces": [%q]}}`, s.namespace))
	s.waitPrints(`^3$`, "get", "machineset", "proxies", "-o", "jsonpath={.status.readyReplicas}")
	t.Log("\n" + s.kubectl("get", "machinesets,machines,providers"))

	names := strings.Fields(s.kubectl("get", "machines", "-o", "jsonpath={.items[*].metadata.name}"))
	account := "holdfast-agent-" + s.kubectl("get", "machine", names[0], "-o", "jsonpath={.metadata.uid}")
	for name, want := range map[string]string{names[0]: "yes", names[1]: "no"} {
		// Its exit status is 1 for a no.
		answer, _ := target.kubectl(t.Context(), "auth", "can-i", "patch", "machines/"+name, "--subresource=status", "-n", s.namespace,
			"--as=system:serviceaccount:"+operatorNamespace+":"+account)
		assert.Equal(t, want, strings.TrimSpace(answer), "may the agent of %s report for %s", names[0], name)
	}

	s.kubectl("scale", "machineset", "proxies", "--replicas=2")
	s.waitPrints(`^(\S+\n){2}$`, "get", "machines", "-o", "name")
	s.kubectl("delete", "machineset", "proxies")
	assert.Empty(t, s.kubectl("get", "machines", "-o", "name"))
	assert.NotContains(t, s.kubectl("-n", operatorNamespace, "get", "serviceaccounts"), "holdfast-agent-")
	assert.Equal(t, 3, strings.Count(s.kubectl("-n", operatorNamespace, "logs", "deployment/local-provider"), "deleted=true"), "agents that the provider saw end")
	s.waitPrints(`^0 False$`, "get", "provider", "local", "-o", `jsonpath={.status.machines} {.status.conditions[?(@.type=="Required")].status}`)
}
