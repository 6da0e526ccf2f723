// Package pki issues and rotates the certificates of the operator's webhooks
// and of its connections to node trackers, and the token by which the webhooks
// know the API server.
//
// Replicas share a certificate authority through a Secret, and each mints its
// own short-lived leaves in memory. Every write is conditional on the version
// that was read, so all replicas do the same work and none has to lead.
package pki

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Names of the objects that a Keeper maintains or serves.
const (
	AuthoritySecret      = "holdfast-ca"
	TrackerSecret        = "holdfast-tracker-tls"
	WebhookConfiguration = "holdfast"
	WebhookService       = "holdfast-webhook"
)

const (
	// resync is only for noticing that time has passed. Watches report the rest.
	resync      = time.Minute
	maxRetry    = 5 * time.Second
	firstRetry  = 250 * time.Millisecond
	syncTimeout = 30 * time.Second
)

var errNoAuthority = errors.New("the certificate authority has not been loaded from Secret " + AuthoritySecret)

// Options configure a Keeper.
type Options struct {
	// Namespace holds the Secrets and the webhook's Service.
	Namespace string
	// WebhookHosts are further DNS names or IP addresses for the serving certificate.
	WebhookHosts []string
	// InjectCA keeps caBundle right in the webhook configuration. Leave it off
	// when something else issues the serving certificate. The paths are kept either way.
	InjectCA bool
	// Clock dates the certificates.
	Clock clock.PassiveClock
}

// A Keeper is a manager.Runnable that keeps the certificates current. Its
// methods are safe for concurrent use, and handshakes never wait for the API server.
type Keeper struct {
	client client.WithWatch
	opts   Options

	bundle            atomic.Pointer[bundle]
	serving, identity leafCache
}

// New returns a Keeper, which does nothing until it is started. c must not read
// from a cache.
func New(c client.WithWatch, o Options) *Keeper {
	k := &Keeper{client: c, opts: o}
	k.serving.profile = profile{
		commonName: WebhookService,
		hosts:      append([]string{WebhookService + "." + o.Namespace + ".svc"}, o.WebhookHosts...),
		usage:      x509.ExtKeyUsageServerAuth,
		lifetime:   leafLifetime,
	}
	k.identity.profile = operatorProfile
	return k
}

// NeedLeaderElection is false: standbys serve webhooks too.
func (*Keeper) NeedLeaderElection() bool { return false }

// Check is a readiness check that passes once the Keeper has an authority.
func (k *Keeper) Check(*http.Request) error {
	_, err := k.signer(k.opts.Clock.Now())
	return err
}

func (k *Keeper) signer(now time.Time) (*keyPair, error) {
	b := k.bundle.Load()
	if b == nil {
		return nil, errNoAuthority
	}
	signer := b.signer(now)
	if !signer.validAt(now) {
		return nil, fmt.Errorf("the certificate authority is out of date and Secret %s has not been renewed", AuthoritySecret)
	}
	return signer, nil
}

// Start blocks until ctx ends. Failures are logged and retried, never returned.
func (k *Keeper) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithName("pki"))
	changed := make(chan struct{}, 1)
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() { k.watch(ctx, &corev1.SecretList{}, k.secretKey(AuthoritySecret), changed) })
	watches.Go(func() { k.watch(ctx, &corev1.SecretList{}, k.secretKey(TrackerSecret), changed) })
	watches.Go(func() { k.watch(ctx, &admissionv1.ValidatingWebhookConfigurationList{}, webhookKey, changed) })

	retry := firstRetry
	for {
		wait := resync
		if err := k.sync(ctx); err == nil {
			retry = firstRetry
		} else {
			wait, retry = retry, min(2*retry, maxRetry)
			if ctx.Err() == nil && !lostRace(err) {
				log.FromContext(ctx).Error(err, "Cannot keep the certificates current; will retry")
			}
		}
		// The pause bounds the rate of writes if something else keeps undoing them.
		if !sleep(ctx, firstRetry, nil) || !sleep(ctx, wait-firstRetry, changed) {
			return nil
		}
	}
}

// lostRace reports whether another replica wrote first.
func lostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// sleep returns after d or on wake, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	case <-wake:
	}
	return ctx.Err() == nil
}
