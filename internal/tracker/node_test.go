package tracker

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/session"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

// issue makes a certificate authority if ca is nil.
func issue(t *testing.T, ca *tls.Certificate, name string, usage ...x509.ExtKeyUsage) *tls.Certificate {
	t.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, ExtKeyUsage: usage, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().Add(time.Hour), IsCA: ca == nil, BasicConstraintsValid: true,
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, public, ca.PrivateKey)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

type testNode struct {
	t                   *testing.T
	ca                  *tls.Certificate
	tlsDir, url, health string
}

// rotate installs a new authority, bundled after the others, and a server certificate from it.
func (n *testNode) rotate(others ...*tls.Certificate) {
	n.ca = issue(n.t, nil, rand.Text())
	server := issue(n.t, n.ca, "holdfast-tracker", x509.ExtKeyUsageServerAuth)
	key, err := x509.MarshalPKCS8PrivateKey(server.PrivateKey)
	require.NoError(n.t, err)
	var bundle []byte
	for _, ca := range append(others, n.ca) {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Leaf.Raw})...)
	}
	for name, content := range map[string][]byte{
		"ca.crt":  bundle,
		"tls.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Leaf.Raw}),
		"tls.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	} {
		require.NoError(n.t, os.WriteFile(filepath.Join(n.tlsDir, name), content, 0o600))
	}
}

func startNode(t *testing.T, procDir string) *testNode {
	n := &testNode{t: t, tlsDir: t.TempDir()}
	n.rotate()
	node, err := NewNode(session.NewNode(proc.At(procDir)), n.tlsDir, quiet)
	require.NoError(t, err)
	operator, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	health, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	n.url, n.health = "https://"+operator.Addr().String(), "http://"+health.Addr().String()
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- node.Serve(ctx, operator, health) }()
	t.Cleanup(func() { stop(); assert.NoError(t, <-stopped) })
	return n
}

func (n *testNode) as(client *tls.Certificate) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(n.ca.Leaf)
	return &tls.Config{RootCAs: roots, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return client, nil }}
}

func (n *testNode) operator(ca *tls.Certificate) *tls.Config {
	return n.as(issue(n.t, ca, operatorName, x509.ExtKeyUsageClientAuth))
}

// call posts body, or gets if it is empty. The status is zero if there was no answer.
func (n *testNode) call(config *tls.Config, url, body string) (int, string) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	require.NoError(n.t, err)
	reply, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(reply.Body)
	require.NoError(n.t, err)
	return reply.StatusCode, string(text)
}

func (n *testNode) answers(config *tls.Config) bool {
	code, _ := n.call(config, n.url+trackerapi.NodeStatusPath, "")
	return code == http.StatusOK
}

func TestANodeAnswersOnlyTheOperator(t *testing.T) {
	n := startNode(t, t.TempDir())
	require.True(t, n.answers(n.operator(n.ca)))
	old := n.operator(n.ca)
	old.MaxVersion = tls.VersionTLS12
	for name, config := range map[string]*tls.Config{
		"no certificate":    n.as(&tls.Certificate{}),
		"another authority": n.operator(issue(t, nil, "other")),
		"another name":      n.as(issue(t, n.ca, "holdfast-tracker", x509.ExtKeyUsageClientAuth)),
		"a server's usage":  n.as(issue(t, n.ca, operatorName, x509.ExtKeyUsageServerAuth)),
		"no usage":          n.as(issue(t, n.ca, operatorName)),
		"TLS 1.2":           old,
	} {
		assert.False(t, n.answers(config), name)
	}

	for path, want := range map[string]int{"/readyz": 200, "/metrics": 200, "/node/status": 404, "/status": 404, "/warn": 404} {
		code, body := n.call(nil, n.health+path, "")
		assert.Equal(t, want, code, path)
		assert.NotContains(t, body, "terminal")
	}
}

func TestCertificatesRotateWithoutARestart(t *testing.T) {
	n := startNode(t, t.TempDir())
	first := n.ca
	n.rotate(first)
	assert.True(t, n.answers(n.operator(first)))
	assert.True(t, n.answers(n.operator(n.ca)))
	n.rotate()
	assert.False(t, n.answers(n.operator(first)))
	require.NoError(t, os.WriteFile(filepath.Join(n.tlsDir, "tls.key"), []byte("half"), 0o600))
	assert.True(t, n.answers(n.operator(n.ca)), "the last good set stays in use")
}

func TestANodeWarnsOnlyTheChosenContainers(t *testing.T) {
	dir, uid, id := t.TempDir(), strings.Repeat("1", 32), strings.Repeat("b", 64)
	byPod := login(t, dir, "/pod"+uid+"/"+strings.Repeat("a", 64), "read x")
	byID := login(t, dir, "/k8s.io/"+id, "read x")
	n := startNode(t, dir)
	warn := func(body string) string {
		_, reply := n.call(n.operator(n.ca), n.url+trackerapi.WarnPath, body)
		return reply
	}

	assert.Contains(t, warn(`{}`), "must choose the terminals")
	require.JSONEq(t, `{"written": 1}`, warn(`{"node": "first", "podUID": "`+uid+`"}`))
	require.JSONEq(t, `{"written": 1}`, warn(`{"node": "second", "containerIDs": ["`+id+`"]}`))
	assert.Contains(t, readThrough(t, byPod, "holdfast extend"), "node first")
	assert.Contains(t, readThrough(t, byID, "holdfast extend"), "node second")
}

func TestANodeReportsALoginToAWaitingRequest(t *testing.T) {
	dir, id := t.TempDir(), strings.Repeat("b", 64)
	n := startNode(t, dir)
	client, address := trackerclient.New(n.operator(n.ca)), netip.MustParseAddrPort(strings.TrimPrefix(n.url, "https://"))
	status, err := client.NodeStatus(t.Context(), address, trackerapi.PodRequest{UID: "dev", ContainerIDs: []string{id}, Follow: true})
	require.NoError(t, err)

	watch, err := client.WatchNode(t.Context(), address)
	require.NoError(t, err)
	request := trackerapi.ChangesRequest{Since: status.Cursor, IntervalSeconds: 0.01}
	changes, err := watch.Changes(request, time.Hour)
	require.NoError(t, err)
	assert.Empty(t, changes.Pods)

	login(t, dir, "/k8s.io/"+id, "read x")
	request.WaitSeconds = trackerapi.MaxWait.Seconds()
	changes, err = watch.Changes(request, time.Hour)
	require.NoError(t, err)
	assert.Equal(t, []string{"dev"}, changes.Pods)
}
