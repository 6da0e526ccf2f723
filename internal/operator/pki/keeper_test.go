package pki

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

func TestReadyOnlyWithAValidAuthority(t *testing.T) {
	r := newRig(t)
	k := r.keeper()
	require.ErrorIs(t, k.Check(nil), errNoAuthority)
	_, err := k.ServingCertificate(nil)
	require.ErrorIs(t, err, errNoAuthority)

	r.sync(k)
	require.NoError(t, k.Check(nil))
	r.clock.Step(authorityLifetime)
	require.ErrorContains(t, k.Check(nil), "out of date")
}

func TestSteadyStateWritesNothing(t *testing.T) {
	r := newRig(t)
	k := r.synced()
	require.EqualValues(t, 3, r.writes.Load())
	for range 20 {
		r.clock.Step(10 * day)
		r.sync(k, r.keeper())
	}
	assert.EqualValues(t, 3, r.writes.Load())
}

func TestLeavesAreReusedAndThenRenewed(t *testing.T) {
	r := newRig(t)
	k := r.synced()
	after := func(d time.Duration) *tls.Certificate {
		r.clock.Step(d)
		cert, err := k.ServingCertificate(nil)
		require.NoError(t, err)
		return cert
	}
	first := after(0)
	assert.Same(t, first, after(time.Hour))
	assert.NotSame(t, first, after(leafLifetime/2))
}

func TestEachCertificateIsGoodForOneJob(t *testing.T) {
	r := newRig(t)
	k := New(r.counted, Options{Namespace: namespace, InjectCA: true, Clock: r.clock, WebhookHosts: []string{"127.0.0.9", "hooks.test"}})
	r.sync(k)
	p := r.peers()
	presenting := func(cert *tls.Certificate) *tls.Config {
		config := k.TrackerTLS()
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return cert, nil }
		return config
	}
	servingWith := func(cert *tls.Certificate) *tls.Config { return &tls.Config{Certificates: []tls.Certificate{*cert}} }
	tracker := &p.tracker.Certificates[0]
	webhook, err := k.ServingCertificate(nil)
	require.NoError(t, err)
	operator, err := k.TrackerTLS().GetClientCertificate(nil)
	require.NoError(t, err)

	assert.Equal(t, "holdfast-operator", operator.Leaf.Subject.CommonName)
	assert.Equal(t, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, operator.Leaf.ExtKeyUsage)
	for _, host := range []string{webhookName, "127.0.0.9", "hooks.test"} {
		assert.NoError(t, webhook.Leaf.VerifyHostname(host))
	}
	assert.NoError(t, handshake(presenting(operator), p.tracker))

	assert.ErrorContains(t, handshake(p.apiServer, servingWith(tracker)), "not "+webhookName)
	assert.ErrorContains(t, handshake(presenting(tracker), p.tracker), "incompatible key usage")
	assert.ErrorContains(t, handshake(presenting(webhook), p.tracker), "incompatible key usage")
	assert.ErrorContains(t, handshake(k.TrackerTLS(), servingWith(webhook)), "not holdfast-tracker")
	assert.ErrorContains(t, handshake(k.TrackerTLS(), servingWith(operator)), "x509")

	other := newRig(t)
	other.synced()
	assert.ErrorContains(t, handshake(k.TrackerTLS(), other.peers().tracker), "unknown authority")
}

func TestTrackersNeverGetTheAuthoritysKey(t *testing.T) {
	r := newRig(t)
	k := r.synced()
	stored := r.secret(AuthoritySecret)
	stored.Data[keyNewestCert] = append(stored.Data[keyNewestCert], stored.Data[keyNewestKey]...)
	require.NoError(t, r.api.Update(t.Context(), stored))
	r.sync(k)

	assert.NotContains(t, string(r.webhooks().Webhooks[0].ClientConfig.CABundle), "PRIVATE")
	files := r.secret(TrackerSecret).Data
	require.Len(t, files, 3)
	for name, content := range files {
		assert.NotContains(t, string(content), string(stored.Data[keyNewestKey]), name)
	}
}

func TestDamagedSecretsAreRepaired(t *testing.T) {
	foreign, err := newAuthority(time.Now())
	require.NoError(t, err)
	leaf, err := trackerProfile.issue(foreign, time.Now())
	require.NoError(t, err)

	for name, damage := range map[string]struct {
		secret string
		// data overwrites keys. Nil deletes the Secret.
		data         map[string][]byte
		newAuthority bool
	}{
		"authority deleted":          {AuthoritySecret, nil, true},
		"authority is garbage":       {AuthoritySecret, map[string][]byte{"ca.crt": []byte("?")}, true},
		"authority has wrong key":    {AuthoritySecret, map[string][]byte{"ca.key": foreign.keyPEM}, true},
		"authority is a leaf":        {AuthoritySecret, map[string][]byte{"ca.crt": leaf.certPEM, "ca.key": leaf.keyPEM}, true},
		"other keys are garbage":     {AuthoritySecret, map[string][]byte{"previous.crt": {0}, "published": {0}}, false},
		"tracker's deleted":          {TrackerSecret, nil, false},
		"tracker's has no key":       {TrackerSecret, map[string][]byte{"tls.key": nil}, false},
		"tracker's is foreign":       {TrackerSecret, map[string][]byte{"tls.crt": leaf.certPEM, "tls.key": leaf.keyPEM}, false},
		"tracker trusts an outsider": {TrackerSecret, map[string][]byte{"ca.crt": foreign.certPEM}, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			a, b := r.synced(), r.synced()
			require.NoError(t, r.peers().reach(b))
			before := a.bundle.Load().newest.cert
			secret := r.secret(damage.secret)
			for key, value := range damage.data {
				secret.Data[key] = value
			}
			if damage.data == nil {
				require.NoError(t, r.api.Delete(t.Context(), secret))
			} else {
				require.NoError(t, r.api.Update(t.Context(), secret))
			}

			r.sync(a, b)
			require.NoError(t, errors.Join(r.peers().reach(a), r.peers().reach(b)))
			assert.Equal(t, damage.newAuthority, !before.Equal(b.bundle.Load().newest.cert))
		})
	}
}

func TestWithoutInjectCAOnlyThePathsAreKept(t *testing.T) {
	r := newRig(t)
	config := r.webhooks()
	config.Webhooks[0].ClientConfig.CABundle = []byte("another issuer's")
	require.NoError(t, r.api.Update(t.Context(), config))
	k := New(r.counted, Options{Namespace: namespace, Clock: clock.RealClock{}})
	r.sync(k)
	assert.Equal(t, "another issuer's", string(r.webhooks().Webhooks[0].ClientConfig.CABundle))
	assert.Empty(t, r.webhooks().Webhooks[1].ClientConfig.CABundle)
	assert.True(t, k.AcceptsToken(r.token()))
	assert.NotEmpty(t, r.secret(TrackerSecret).Data)
}

func TestRunningKeeperRestoresTheCABundleAndToken(t *testing.T) {
	for name, access := range map[string]struct {
		wrap   func(client.WithWatch) client.WithWatch
		within time.Duration
	}{
		"watching": {func(c client.WithWatch) client.WithWatch { return c }, time.Second},
		"watch denied": {func(c client.WithWatch) client.WithWatch {
			return interceptor.NewClient(c, interceptor.Funcs{
				Watch: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) (watch.Interface, error) {
					return nil, errors.New("denied")
				},
			})
		}, 6 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				require.NoError(t, r.api.Delete(t.Context(), r.webhooks()))
				r.beforeWrite = func(client.Object) error {
					if r.writes.Load() <= 3 {
						return errors.New("the API server is away")
					}
					return nil
				}
				k := New(access.wrap(r.counted), Options{Namespace: namespace, InjectCA: true, Clock: clock.RealClock{}})
				go func() { assert.NoError(t, k.Start(log.IntoContext(t.Context(), logr.Discard()))) }()
				time.Sleep(10 * time.Second)
				require.NoError(t, k.Check(nil), "with no webhook configuration, and after failures")

				require.NoError(t, r.api.Create(t.Context(), shippedWebhooks()))
				time.Sleep(access.within)
				require.NoError(t, r.peers().reach(k), "after creation")

				replaced := shippedWebhooks()
				replaced.ResourceVersion = r.webhooks().ResourceVersion
				require.NoError(t, r.api.Update(t.Context(), replaced))
				time.Sleep(access.within)
				require.NoError(t, r.peers().reach(k), "after replacement")

				writes := r.writes.Load()
				time.Sleep(5 * time.Minute)
				assert.Equal(t, writes, r.writes.Load())
			})
		})
	}
}
