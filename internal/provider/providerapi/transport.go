package providerapi

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/holdfast-operator/holdfast/internal/text/textfile"
)

const idleConnections = 32

var errNotLoopback = errors.New("plain HTTP is allowed only to a loopback address")

func newTransport(base *url.URL, caBundle []byte) (*http.Transport, error) {
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	transport := &http.Transport{
		DialContext:            dialer.DialContext,
		TLSClientConfig:        &tls.Config{MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    30 * time.Second,
		MaxIdleConns:           idleConnections,
		MaxIdleConnsPerHost:    idleConnections,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
	}
	switch host := base.Hostname(); {
	case base.Scheme == "https":
		transport.Proxy = http.ProxyFromEnvironment
	case base.Scheme == "http" && (host == "localhost" || isLoopback(host)):
		dialer.Control = onlyLoopback
	default:
		return nil, Errorf(CodeInvalid, "the URL must be https, or http on a loopback address")
	}
	roots, err := ParseCABundle(caBundle)
	if err != nil {
		return nil, Errorf(CodeInvalid, "%v", err)
	}
	transport.TLSClientConfig.RootCAs = roots
	return transport, nil
}

// ParseCABundle reads PEM, as it is or in base64. An empty bundle gives nil, which stands for the system's authorities.
func ParseCABundle(bundle []byte) (*x509.CertPool, error) {
	if bundle = bytes.TrimSpace(bundle); len(bundle) == 0 {
		return nil, nil
	}
	if decoded, err := base64.StdEncoding.AppendDecode(nil, bundle); err == nil {
		bundle = decoded
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(textfile.Decode(bundle)) {
		return nil, errors.New("caBundle holds no PEM certificate")
	}
	return roots, nil
}

// onlyLoopback sees the address after resolution, since "localhost" is whatever the resolver says.
func onlyLoopback(_, address string, _ syscall.RawConn) error {
	if host, _, err := net.SplitHostPort(address); err != nil || !isLoopback(host) {
		return errNotLoopback
	}
	return nil
}

func unreachable(ctx context.Context, host string, err error) error {
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return Errorf(CodeUnreachable, "no answer from %s: %s", host, Cause(err))
}

// Cause describes a failed connection in words that do not change between attempts. The errors of
// package net name ephemeral ports, and those of x509 the current time.
func Cause(err error) string {
	if errors.Is(err, context.Canceled) {
		return "the call was cancelled"
	}
	if errors.Is(err, errNotLoopback) {
		return errNotLoopback.Error()
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its name does not resolve"
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "timed out"
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "its certificate is signed by an unknown authority"
	}
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "its certificate is for another name"
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "its certificate has expired or is not valid yet"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate is not valid"
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "it does not speak TLS"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return op.Err.Error()
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok && errno != syscall.ECONNRESET && errno != syscall.EPIPE {
		return errno.Error()
	}
	return "the connection ended without a whole HTTP answer"
}
