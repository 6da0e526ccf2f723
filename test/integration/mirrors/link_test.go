package mirrors

import (
	"encoding/pem"
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// link is a proxy between one mirror and the destination. It adds no credentials of its own.
type link struct {
	*httptest.Server
	down atomic.Bool
	// Once allowance is used up, a write is blocked until its sender goes away, and never arrives.
	allowance, blocked atomic.Int64
	writes, lists      atomic.Int64
	// beforeRead, if set, is called once, before the next read of a single object goes through.
	beforeRead atomic.Pointer[func()]
}

func newLink(t *testing.T) *link {
	target, err := url.Parse(destination.Config.Host)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	// Not client-go's shared transport: the API server answers one test's bad token by closing the
	// connection, with every other test's requests on it.
	secure, err := rest.TLSConfigFor(rest.AnonymousClientConfig(destination.Config))
	require.NoError(t, err)
	transport := &http.Transport{TLSClientConfig: secure, ForceAttemptHTTP2: true}
	t.Cleanup(transport.CloseIdleConnections)
	proxy.Transport = transport

	l := &link{}
	l.allowance.Store(math.MaxInt64)
	l.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case l.down.Load():
			panic(http.ErrAbortHandler)
		case r.Method == http.MethodGet:
			if r.URL.Query().Has("labelSelector") {
				l.lists.Add(1)
			} else if do := l.beforeRead.Swap(nil); do != nil {
				(*do)()
			}
		case l.allowance.Add(-1) < 0:
			_, _ = io.Copy(io.Discard, r.Body)
			l.blocked.Add(1)
			<-r.Context().Done()
			return
		default:
			l.writes.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	l.Config.ErrorLog, l.EnableHTTP2 = proxy.ErrorLog, true
	l.StartTLS()
	t.Cleanup(func() {
		l.CloseClientConnections()
		l.Close()
	})
	return l
}

func (l *link) kubeconfig(t *testing.T, user clientcmdapi.AuthInfo) []byte {
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: l.Certificate().Raw})
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"far": {Server: l.URL, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"far": &user},
		Contexts:       map[string]*clientcmdapi.Context{"far": {Cluster: "far", AuthInfo: "far"}},
		CurrentContext: "far",
	})
	require.NoError(t, err)
	return data
}
