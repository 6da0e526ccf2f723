package pki

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

const (
	namespace   = "ops"
	webhookName = "holdfast-webhook.ops.svc"
	day         = 24 * time.Hour
)

// rig is an API server with a webhook configuration, and a clock.
type rig struct {
	t     *testing.T
	clock *clocktesting.FakeClock
	// api is the test's own access. Keepers use counted.
	api, counted client.WithWatch
	writes       atomic.Int64
	// beforeWrite may fail a Keeper's write, or act just before it.
	beforeWrite func(client.Object) error
}

func newRig(t *testing.T) *rig {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(corev1.AddToScheme(scheme), admissionv1.AddToScheme(scheme)))
	r := &rig{
		t:           t,
		clock:       clocktesting.NewFakeClock(time.Now()),
		api:         fake.NewClientBuilder().WithScheme(scheme).WithObjects(shippedWebhooks()).Build(),
		beforeWrite: func(client.Object) error { return nil },
	}
	write := func(object client.Object, do func() error) error {
		r.writes.Add(1)
		if err := r.beforeWrite(object); err != nil {
			return err
		}
		return do()
	}
	r.counted = interceptor.NewClient(r.api, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, o client.Object, opts ...client.CreateOption) error {
			return write(o, func() error { return c.Create(ctx, o, opts...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, o client.Object, opts ...client.UpdateOption) error {
			return write(o, func() error { return c.Update(ctx, o, opts...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, o client.Object, p client.Patch, opts ...client.PatchOption) error {
			return write(o, func() error { return c.Patch(ctx, o, p, opts...) })
		},
	})
	return r
}

func shippedWebhooks() *admissionv1.ValidatingWebhookConfiguration {
	return &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: WebhookConfiguration},
		Webhooks: []admissionv1.ValidatingWebhook{
			{Name: "eviction.holdfast.dev", ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Name: WebhookService}}},
			{Name: "visit.holdfast.dev", ClientConfig: admissionv1.WebhookClientConfig{URL: new("https://hooks.test:9443/visit")}},
		},
	}
}

func (r *rig) keeper() *Keeper {
	return New(r.counted, Options{Namespace: namespace, InjectCA: true, Clock: r.clock})
}

func (r *rig) synced() *Keeper {
	k := r.keeper()
	r.sync(k)
	return k
}

func (r *rig) sync(keepers ...*Keeper) {
	r.t.Helper()
	for _, k := range keepers {
		require.NoError(r.t, k.sync(r.t.Context()))
	}
}

func (r *rig) secret(name string) *corev1.Secret {
	r.t.Helper()
	secret := &corev1.Secret{}
	require.NoError(r.t, r.api.Get(r.t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, secret))
	return secret
}

func (r *rig) webhooks() *admissionv1.ValidatingWebhookConfiguration {
	r.t.Helper()
	config := &admissionv1.ValidatingWebhookConfiguration{}
	require.NoError(r.t, r.api.Get(r.t.Context(), webhookKey, config))
	return config
}

// token returns the one that the API server would send.
func (r *rig) token() string {
	r.t.Helper()
	webhooks := r.webhooks().Webhooks
	token, found := strings.CutPrefix(pathOf(&webhooks[0].ClientConfig), "/eviction/")
	require.True(r.t, found)
	require.Equal(r.t, "https://hooks.test:9443/visit/"+token, *webhooks[1].ClientConfig.URL)
	return token
}

// peers is what the API server and a node tracker know at one moment.
type peers struct {
	apiServer, tracker *tls.Config
	token              string
}

func (r *rig) peers() peers {
	r.t.Helper()
	webhooks := r.webhooks().Webhooks
	require.Equal(r.t, webhooks[0].ClientConfig.CABundle, webhooks[1].ClientConfig.CABundle)
	roots, clients := x509.NewCertPool(), x509.NewCertPool()
	require.True(r.t, roots.AppendCertsFromPEM(webhooks[0].ClientConfig.CABundle))
	files := r.secret(TrackerSecret).Data
	require.True(r.t, clients.AppendCertsFromPEM(files["ca.crt"]))
	pair, err := tls.X509KeyPair(files["tls.crt"], files["tls.key"])
	require.NoError(r.t, err)
	return peers{
		token:     r.token(),
		apiServer: &tls.Config{RootCAs: roots, ServerName: webhookName, Time: r.clock.Now},
		tracker: &tls.Config{
			Certificates: []tls.Certificate{pair},
			ClientCAs:    clients, ClientAuth: tls.RequireAndVerifyClientCert, Time: r.clock.Now,
		},
	}
}

// reach shows a replica the token, and makes both of its handshakes.
func (p peers) reach(k *Keeper) error {
	if !k.AcceptsToken(p.token) {
		return errors.New("the token was refused")
	}
	return errors.Join(handshake(p.apiServer, serving(k)), handshake(k.TrackerTLS(), p.tracker))
}

func serving(k *Keeper) *tls.Config { return &tls.Config{GetCertificate: k.ServingCertificate} }

// handshake returns the errors of both sides.
func handshake(client, server *tls.Config) error {
	clientEnd, serverEnd := bufferedPipe()
	side := func(conn *tls.Conn) error {
		defer func() { _ = conn.NetConn().Close() }()
		return conn.HandshakeContext(context.Background())
	}
	client, server = client.Clone(), server.Clone()
	// The default adds a post-quantum key exchange, which costs time and has no bearing on certificates.
	client.CurvePreferences = []tls.CurveID{tls.CurveP256}
	server.SessionTicketsDisabled = true
	served := make(chan error)
	go func() { served <- side(tls.Server(serverEnd, server)) }()
	return errors.Join(side(tls.Client(clientEnd, client)), <-served)
}

// bufferedPipe lets one side send an alert while the other is still writing, which would deadlock a net.Pipe.
func bufferedPipe() (net.Conn, net.Conn) {
	a, relayA := net.Pipe()
	b, relayB := net.Pipe()
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go relay(relayA, relayB)
	go relay(relayB, relayA)
	return a, b
}
