package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"sync"
	"time"
)

const (
	trackerName  = "holdfast-tracker"
	operatorName = "holdfast-operator"
	leafLifetime = 24 * time.Hour
)

var (
	operatorProfile = profile{commonName: operatorName, usage: x509.ExtKeyUsageClientAuth, lifetime: leafLifetime}
	// The trackers' certificate lasts as long as its authority: they cannot
	// renew it themselves, and must be reachable the moment an operator returns.
	trackerProfile = profile{
		commonName: trackerName, hosts: []string{trackerName},
		usage: x509.ExtKeyUsageServerAuth, lifetime: authorityLifetime,
	}
)

// A leafCache mints a leaf when a handshake needs one.
type leafCache struct {
	profile profile

	mu      sync.Mutex
	leaf    *keyPair
	issuer  *x509.Certificate
	renewAt time.Time
}

func (k *Keeper) leaf(c *leafCache) (*tls.Certificate, error) {
	now := k.opts.Clock.Now()
	signer, err := k.signer(now)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !signer.cert.Equal(c.issuer) || !now.Before(c.renewAt) || !c.leaf.validAt(now) {
		leaf, err := c.profile.issue(signer, now)
		if err != nil {
			return nil, err
		}
		// Round(0) compares by the wall clock, as peers do.
		c.leaf, c.issuer, c.renewAt = leaf, signer.cert, now.Round(0).Add(c.profile.lifetime/2)
	}
	return c.leaf.tls, nil
}

// ServingCertificate is a tls.Config.GetCertificate for the webhook server. It
// fails until Check passes.
func (k *Keeper) ServingCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return k.leaf(&k.serving)
}

// TrackerTLS returns a client configuration for node trackers at any address.
// Each handshake uses the authorities and the client certificate of that moment.
func (k *Keeper) TrackerTLS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		ServerName: trackerName,
		// RootCAs cannot change once in use, so VerifyConnection does the whole check.
		InsecureSkipVerify: true, //nolint:gosec // see above
		VerifyConnection:   k.verifyTracker,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return k.leaf(&k.identity)
		},
	}
}

func (k *Keeper) verifyTracker(state tls.ConnectionState) error {
	b := k.bundle.Load()
	if b == nil {
		return errNoAuthority
	}
	if len(state.PeerCertificates) == 0 {
		return errors.New("the node tracker presented no certificate")
	}
	return verifyTracker(state.PeerCertificates[0], pool(b.newest, b.previous), k.opts.Clock.Now())
}

func verifyTracker(cert *x509.Certificate, roots *x509.CertPool, now time.Time) error {
	_, err := cert.Verify(x509.VerifyOptions{
		DNSName: trackerName, Roots: roots, CurrentTime: now,
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	return err
}
