package snapshot

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func kubeconfig(cluster, user string) []byte {
	return fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {%s}}], users: [{name: u, user: {%s}}]}`, cluster, user)
}

func TestAKubeconfigMustStandAlone(t *testing.T) {
	const server, token = `server: "https://127.0.0.1"`, "token: hunter2"
	config, err := ParseKubeconfig(kubeconfig(server, token))
	require.NoError(t, err)
	assert.Equal(t, "hunter2", config.BearerToken)

	for reason, data := range map[string][]byte{
		"exec plugin":           kubeconfig(server, "exec: {command: absent}"),
		"auth-provider":         kubeconfig(server, "auth-provider: {name: oidc}"),
		"tokenFile":             kubeconfig(server, "tokenFile: absent"),
		"client-certificate":    kubeconfig(server, "client-certificate: absent"),
		"client-key":            kubeconfig(server, "client-key: absent"),
		"certificate-authority": kubeconfig(server+", certificate-authority: absent", token),
		"must be https":         kubeconfig(`server: "http://127.0.0.1"`, token),
		"incomplete":            kubeconfig("", token),
		"cannot be parsed":      []byte("{" + token),
	} {
		_, err := ParseKubeconfig(data)
		require.ErrorContains(t, err, reason)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

// FuzzParseKubeconfig checks that nothing that is accepted reads a file, runs a program or sends in the clear.
func FuzzParseKubeconfig(f *testing.F) {
	for _, user := range []string{"token: t", "tokenFile: absent", "exec: {command: absent}"} {
		f.Add(kubeconfig(`server: "https://127.0.0.1"`, user))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := ParseKubeconfig(data)
		if err != nil {
			return
		}
		require.Empty(t, config.BearerTokenFile+config.CAFile+config.CertFile+config.KeyFile)
		require.Nil(t, config.ExecProvider)
		require.Nil(t, config.AuthProvider)
		require.True(t, rest.IsConfigTransportTLS(*config))
	})
}
