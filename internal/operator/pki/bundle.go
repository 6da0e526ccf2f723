package pki

import (
	"crypto/x509"
	"time"
)

const (
	// renewBefore is how long before its expiry an authority gets a successor.
	renewBefore = authorityLifetime / 3
	// overlap is how long a successor is published before it signs. It allows
	// for the slowest kubelet to update the node tracker's volume.
	overlap = 24 * time.Hour
	// signingCutoff is how long before its expiry an authority stops signing even
	// if the overlap is not over.
	signingCutoff = 10 * time.Minute
)

// Keys of the Secret that stores the bundle.
const (
	keyNewestCert   = "ca.crt"
	keyNewestKey    = "ca.key"
	keyPreviousCert = "previous.crt"
	keyPreviousKey  = "previous.key"
	keyPublished    = "published"
)

// A bundle is the set of trusted authorities. Which of them signs follows from
// the bundle and the time alone, so replicas need no other agreement.
type bundle struct {
	newest *keyPair
	// previous is nil except from a renewal until the old authority expires.
	previous *keyPair
	// published is when every peer had been given newest. It is zero until
	// then, and whenever previous is nil.
	published time.Time
}

// decodeBundle leaves out whatever is damaged.
func decodeBundle(data map[string][]byte) bundle {
	published, _ := time.Parse(time.RFC3339, string(data[keyPublished]))
	return bundle{
		newest:    decodeAuthority(data[keyNewestCert], data[keyNewestKey]),
		previous:  decodeAuthority(data[keyPreviousCert], data[keyPreviousKey]),
		published: published,
	}
}

func decodeAuthority(certPEM, keyPEM []byte) *keyPair {
	pair, err := parseKeyPair(certPEM, keyPEM)
	if err != nil || !pair.cert.IsCA || pair.cert.CheckSignatureFrom(pair.cert) != nil {
		return nil
	}
	return pair
}

func (b bundle) encode() map[string][]byte {
	data := map[string][]byte{keyNewestCert: b.newest.certPEM, keyNewestKey: b.newest.keyPEM}
	if b.previous != nil {
		data[keyPreviousCert], data[keyPreviousKey] = b.previous.certPEM, b.previous.keyPEM
	}
	if !b.published.IsZero() {
		data[keyPublished] = []byte(b.published.UTC().Format(time.RFC3339))
	}
	return data
}

// advance returns the bundle as it should be at now: with nothing expired, and
// with an authority that is not about to be.
func (b bundle) advance(now time.Time) (bundle, error) {
	if b.previous != nil && !b.previous.validAt(now) {
		b.previous = nil
	}
	if b.newest == nil || !b.newest.validAt(now) {
		b = bundle{newest: b.previous}
	}
	if b.newest == nil || b.newest.cert.NotAfter.Sub(now) <= renewBefore {
		successor, err := newAuthority(now)
		return bundle{newest: successor, previous: b.newest}, err
	}
	if b.previous == nil {
		b.published = time.Time{}
	}
	return b, nil
}

// signer returns the authority that signs leaves at now.
func (b bundle) signer(now time.Time) *keyPair {
	switch {
	case b.previous == nil,
		b.previous.cert.NotAfter.Sub(now) <= signingCutoff,
		!b.published.IsZero() && now.Sub(b.published) >= overlap:
		return b.newest
	default:
		return b.previous
	}
}

// trustPEM returns the certificates, without their keys.
func (b bundle) trustPEM() []byte {
	if b.previous == nil {
		return b.newest.certPEM
	}
	return append(append([]byte(nil), b.newest.certPEM...), b.previous.certPEM...)
}

func pool(authorities ...*keyPair) *x509.CertPool {
	p := x509.NewCertPool()
	for _, a := range authorities {
		if a != nil {
			p.AddCert(a.cert)
		}
	}
	return p
}
