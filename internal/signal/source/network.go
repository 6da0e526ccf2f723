package source

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/holdfast-operator/holdfast/internal/signal"
)

var errLinkLocal = failure(signal.ReasonLinkLocal, "the address is link-local or a cloud's metadata service, which is refused unless the setting signals.allowLinkLocal is on")

// metadataRanges are where clouds serve a node's credentials outside the link-local ranges.
var metadataRanges = []netip.Prefix{
	netip.MustParsePrefix("fd00:ec2::/32"),       // AWS
	netip.MustParsePrefix("fd20:ce::254/128"),    // Google
	netip.MustParsePrefix("100.100.100.200/32"),  // Alibaba
	netip.MustParsePrefix("64:ff9b::a9fe:0/112"), // 169.254.0.0/16 through NAT64
}

// Network is what the HTTP sources of all Signals share.
type Network struct {
	secrets        *Secrets
	allowLinkLocal func() bool
	// shared is for those that trust the system's authorities, so that Signals on one server share connections.
	shared *http.Transport
}

// NewNetwork connects to nothing. allowLinkLocal is asked at each dial.
func NewNetwork(secrets *Secrets, allowLinkLocal func() bool) *Network {
	n := &Network{secrets: secrets, allowLinkLocal: allowLinkLocal}
	n.shared = n.newTransport(nil)
	return n
}

func (n *Network) newTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: 30 * time.Second, Control: n.checkDial}).DialContext,
		TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    30 * time.Second,
		MaxIdleConns:           256,
		MaxIdleConnsPerHost:    16,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
	}
}

// checkDial sees each address after resolution, so a name cannot lead to one that is refused.
func (n *Network) checkDial(_, address string, _ syscall.RawConn) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	return n.checkHost(host)
}

// checkHost passes any name.
func (n *Network) checkHost(host string) error {
	addr, _ := netip.ParseAddr(host)
	addr = addr.Unmap().WithZone("")
	refused := addr.IsLinkLocalUnicast() || slices.ContainsFunc(metadataRanges, func(p netip.Prefix) bool { return p.Contains(addr) })
	if refused && !n.allowLinkLocal() {
		return errLinkLocal
	}
	return nil
}
