package machines

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

// write is a request that may change something.
type write struct{ method, path, body string }

func (w write) mentions(text string) bool {
	return strings.Contains(w.path, text) || strings.Contains(w.body, text)
}

// writeHook is called before a write is sent on, and again before its answer is. It may block, and ctx
// ends when the caller goes away. An error takes the place of the answer.
type writeHook func(ctx context.Context, w write, after bool) error

// proxy stands between the operator and the test's API server, and passes the caller's token on.
type proxy struct {
	server     *httptest.Server
	kubeconfig string
	forward    httputil.ReverseProxy
	// hooks has a writeHook for each test that watches.
	hooks sync.Map
}

func startProxy(ctx context.Context) (*proxy, error) {
	target, err := url.Parse(cluster.Config.Host)
	if err != nil {
		return nil, err
	}
	p := &proxy{forward: httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, ErrorLog: log.New(io.Discard, "", 0),
	}}
	if p.forward.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(cluster.Config)); err != nil {
		return nil, err
	}
	pair, err := cluster.ServingCertificate(net.IPv4(127, 0, 0, 1))
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return nil, err
	}
	if p.kubeconfig, err = cluster.ServiceAccountKubeconfig(ctx, operatorproc.Namespace, operatorproc.ServiceAccount); err != nil {
		return nil, err
	}
	config, err := clientcmd.LoadFromFile(p.kubeconfig)
	if err != nil {
		return nil, err
	}
	p.server = httptest.NewUnstartedServer(p)
	p.server.TLS, p.server.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{certificate}}, true
	p.server.Config.ErrorLog = p.forward.ErrorLog
	p.server.StartTLS()
	for _, c := range config.Clusters {
		c.Server = p.server.URL
	}
	return p, clientcmd.WriteToFile(*config, p.kubeconfig)
}

func (p *proxy) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	forward := p.forward
	if r.Method != http.MethodGet {
		body, err := io.ReadAll(r.Body)
		w := write{r.Method, r.URL.Path, string(body)}
		if err == nil {
			err = p.call(r.Context(), w, false)
		}
		if err != nil {
			http.Error(out, err.Error(), http.StatusForbidden)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		forward.ModifyResponse = func(answer *http.Response) error {
			if answer.StatusCode >= http.StatusMultipleChoices {
				return nil
			}
			return p.call(r.Context(), w, true)
		}
	}
	forward.ServeHTTP(out, r)
}

func (p *proxy) call(ctx context.Context, w write, after bool) (err error) {
	p.hooks.Range(func(_, hook any) bool {
		err = hook.(writeHook)(ctx, w, after)
		return err == nil
	})
	return err
}

// onWrite sets this test's hook, which sees the writes of all tests.
func (s *site) onWrite(hook writeHook) {
	gateway.hooks.Store(s, hook)
	s.Cleanup(func() { gateway.hooks.Delete(s) })
}
