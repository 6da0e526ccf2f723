package serve

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
)

var quiet = slog.New(slog.DiscardHandler)

type rig struct {
	Options
	ip   net.IP
	fake *fakeprovider.Provider
}

func newRig(t *testing.T) *rig {
	address, err := loopback.Reserve()
	require.NoError(t, err)
	t.Cleanup(address.Release)
	ports, err := address.FreePorts(1)
	require.NoError(t, err)
	r := &rig{Options: Options{Listen: ports[0], TokenFile: filepath.Join(t.TempDir(), "token")}, ip: address.IP, fake: fakeprovider.New()}
	t.Cleanup(r.fake.Close)
	require.NoError(t, os.WriteFile(r.TokenFile, []byte("one\n"), 0o600))
	return r
}

func (r *rig) open(context.Context, *slog.Logger) (providerapi.Provider, error) { return r.fake, nil }

func (r *rig) start(t *testing.T) (stop func()) {
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- Run(ctx, r.Options, quiet, r.open) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
	return stop
}

func (r *rig) issue(t *testing.T) (authority []byte) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{r.ip}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	authority = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	require.NoError(t, os.WriteFile(r.CertFile, authority, 0o600))
	require.NoError(t, os.WriteFile(r.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return authority
}

func (r *rig) list(t *testing.T, token string, authority []byte) providerapi.Code {
	url := "http://" + r.Listen
	if authority != nil {
		url = "https://" + r.Listen
	}
	client, err := providerapi.NewClient(url, token, authority)
	if err == nil {
		defer client.Close()
		_, err = client.List(t.Context(), "c", "")
	}
	return providerapi.CodeOf(err)
}

func (r *rig) await(t *testing.T, token string, authority []byte, want providerapi.Code) {
	t.Helper()
	require.Eventually(t, func() bool { return r.list(t, token, authority) == want }, time.Minute, 20*time.Millisecond)
}

func TestTokenAndCertificateRotate(t *testing.T) {
	r := newRig(t)
	r.CertFile, r.KeyFile = r.TokenFile+".crt", r.TokenFile+".key"
	first := r.issue(t)
	r.start(t)
	r.await(t, "one", first, "")

	require.NoError(t, os.WriteFile(r.KeyFile, nil, 0o600))
	require.NoError(t, os.Remove(r.TokenFile))
	r.await(t, "one", first, providerapi.CodeUnauthorized)

	second := r.issue(t)
	require.NoError(t, os.WriteFile(r.TokenFile, []byte("\uFEFFtwo\r\n"), 0o600))
	r.await(t, "two", second, "")
	assert.Equal(t, providerapi.CodeUnauthorized, r.list(t, "one", second))
}

func TestStopLetsACallFinish(t *testing.T) {
	r := newRig(t)
	stop := r.start(t)
	r.await(t, "one", nil, "")
	healthy := func() bool {
		resp, err := http.Get("http://" + r.Listen + "/healthz")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	}
	assert.True(t, healthy())
	r.fake.SetHook(func(ctx context.Context, _ fakeprovider.Call) error {
		stop()
		assert.Eventually(t, func() bool { return !healthy() }, time.Minute, 5*time.Millisecond)
		return ctx.Err()
	})
	assert.Empty(t, r.list(t, "one", nil))
}

// The token file is missing throughout, so no case could get as far as listening.
func TestBadOptionsAreRefused(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "token")
	for want, options := range map[string]Options{
		"are required":          {TokenFile: missing},
		":0 is not a loopback":  {Listen: ":0", TokenFile: missing},
		"1:0 is not a loopback": {Listen: "192.0.2.1:0", TokenFile: missing},
		"go together":           {Listen: "127.0.0.1:0", TokenFile: missing, CertFile: missing},
		"--token-file: open":    {Listen: "127.0.0.1:0", TokenFile: missing},
	} {
		assert.ErrorContains(t, Run(t.Context(), options, quiet, nil), want)
	}
}
