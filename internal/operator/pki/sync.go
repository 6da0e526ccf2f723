package pki

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/kube/identity"
)

const keyTrust = "ca.crt"

func (k *Keeper) secretKey(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: k.opts.Namespace, Name: name}
}

// sync brings the stored bundle up to date, adopts it and publishes it.
func (k *Keeper) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()

	// The two published copies are read before the bundle. If another replica publishes a
	// newer bundle meanwhile, our writes conflict instead of undoing its work.
	tracker, trackerErr := k.readSecret(ctx, TrackerSecret, corev1.SecretTypeTLS)
	webhooks, webhooksErr := k.readWebhooks(ctx)
	stored, err := k.readSecret(ctx, AuthoritySecret, corev1.SecretTypeOpaque)
	if err != nil {
		return err
	}
	now := k.opts.Clock.Now()
	b, err := decodeBundle(stored.Data).advance(now)
	if err != nil {
		return err
	}
	if err := k.adopt(ctx, stored, b); err != nil {
		return err
	}

	if webhooksErr == nil {
		webhooksErr = k.register(ctx, webhooks, b, now)
	}
	if trackerErr == nil {
		trackerErr = k.writeTrackerSecret(ctx, tracker, b, now)
	}
	if err := errors.Join(webhooksErr, trackerErr); err != nil {
		return err
	}
	if b.previous == nil || !b.published.IsZero() {
		return nil
	}
	// Only now does the overlap start, however long publishing took.
	b.published = now
	return k.adopt(ctx, stored, b)
}

// adopt stores b before using it, so that nothing is signed by an authority
// that lost a race.
func (k *Keeper) adopt(ctx context.Context, stored *corev1.Secret, b bundle) error {
	if err := k.writeSecret(ctx, stored, b.encode()); err != nil {
		return err
	}
	if old := k.bundle.Swap(&b); old == nil || !old.newest.cert.Equal(b.newest.cert) {
		log.FromContext(ctx).Info("Loaded a certificate authority", "expires", b.newest.cert.NotAfter)
	}
	return nil
}

func (k *Keeper) writeTrackerSecret(ctx context.Context, secret *corev1.Secret, b bundle, now time.Time) error {
	signer := b.signer(now)
	leaf, err := parseKeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	// The newest authority is always acceptable. Otherwise replicas whose
	// clocks differ would keep replacing the leaf as the overlap ends.
	if err != nil || verifyTracker(leaf.cert, pool(signer, b.newest), now) != nil {
		if leaf, err = trackerProfile.issue(signer, now); err != nil {
			return err
		}
	}
	return k.writeSecret(ctx, secret, map[string][]byte{
		keyTrust: b.trustPEM(), corev1.TLSCertKey: leaf.certPEM, corev1.TLSPrivateKeyKey: leaf.keyPEM,
	})
}

// readSecret returns an empty Secret, ready to be created, if there is none.
func (k *Keeper) readSecret(ctx context.Context, name string, kind corev1.SecretType) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	if err := k.client.Get(ctx, k.secretKey(name), secret); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read Secret %s: %w", name, err)
	} else if err != nil {
		secret = &corev1.Secret{Type: kind, ObjectMeta: metav1.ObjectMeta{
			Namespace: k.opts.Namespace, Name: name,
			Labels: map[string]string{identity.LabelManagedBy: identity.Manager},
		}}
	}
	return secret, nil
}

// writeSecret writes only if data differs, and only over the version that was read.
func (k *Keeper) writeSecret(ctx context.Context, secret *corev1.Secret, data map[string][]byte) error {
	if maps.EqualFunc(secret.Data, data, bytes.Equal) {
		return nil
	}
	// The client decodes its answer into the object, which must not reach the bundle's own bytes.
	secret.Data = make(map[string][]byte, len(data))
	for key, value := range data {
		secret.Data[key] = bytes.Clone(value)
	}
	var err error
	if secret.ResourceVersion == "" {
		err = k.client.Create(ctx, secret)
	} else {
		err = k.client.Update(ctx, secret)
	}
	if err != nil {
		return fmt.Errorf("write Secret %s: %w", secret.Name, err)
	}
	log.FromContext(ctx).Info("Wrote certificates", "secret", secret.Name)
	return nil
}
