package settings_test

import (
	"encoding/pem"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/settings"
)

func FuzzAnAuthorityKeepsOnlyCertificates(f *testing.F) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for _, text := range []string{"", "System", "# ours\n" + certificate + certificate, certificate + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY"}))} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		authority, err := settings.ParseAuthority(text)
		if err != nil {
			return
		}
		require.NotContains(t, authority, "PRIVATE KEY")
		again, err := settings.ParseAuthority(string(authority))
		require.NoError(t, err)
		require.Equal(t, authority, again)
	})
}
