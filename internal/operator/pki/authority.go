package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"
)

const (
	authorityLifetime = 365 * 24 * time.Hour
	// backdate lets a peer whose clock is behind accept a new certificate.
	backdate = time.Hour
)

// A keyPair is a certificate, of an authority or a leaf, with its key.
type keyPair struct {
	cert            *x509.Certificate
	tls             *tls.Certificate
	certPEM, keyPEM []byte
}

// parseKeyPair fails unless the key belongs to the certificate.
func parseKeyPair(certPEM, keyPEM []byte) (*keyPair, error) {
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	// Encoded anew, so that whatever surrounded the certificate is never published.
	return &keyPair{cert: pair.Leaf, tls: &pair, certPEM: encodeCertificate(pair.Leaf.Raw), keyPEM: keyPEM}, nil
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func (p *keyPair) validAt(now time.Time) bool {
	return !now.Before(p.cert.NotBefore) && now.Before(p.cert.NotAfter)
}

func newAuthority(now time.Time) (*keyPair, error) {
	return sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "holdfast-ca " + now.UTC().Format(time.RFC3339)},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(authorityLifetime),
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
		KeyUsage:              x509.KeyUsageCertSign,
	}, nil)
}

// A profile says what a leaf is good for. Each has one usage, and no two share
// a name, so that no leaf can stand in for another.
type profile struct {
	commonName string
	hosts      []string
	usage      x509.ExtKeyUsage
	lifetime   time.Duration
}

// issue returns a leaf that does not outlive its authority.
func (p profile) issue(authority *keyPair, now time.Time) (*keyPair, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: p.commonName},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(min(p.lifetime, authority.cert.NotAfter.Sub(now))),
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{p.usage},
	}
	for _, host := range p.hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(template, authority)
}

// sign makes a new key and its certificate, which is self-signed if parent is nil.
func sign(template *x509.Certificate, parent *keyPair) (*keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if parent == nil {
		parent = &keyPair{cert: template, tls: &tls.Certificate{PrivateKey: key}}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.cert, key.Public(), parent.tls.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("sign the certificate of %s: %w", template.Subject.CommonName, err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return parseKeyPair(encodeCertificate(der), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}
