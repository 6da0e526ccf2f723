package source

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// It calls the check alone, and connects to nothing.
func TestLinkLocalAddressesAreRefusedUnlessAllowed(t *testing.T) {
	allowed := false
	n := NewNetwork(nil, func() bool { return allowed })
	for _, address := range []string{
		"169.254.169.254:80", "169.254.0.1:443", "[::ffff:169.254.169.254]:80", "[fe80::1]:80", "[fe80::1%eth0]:80",
		"[fd00:ec2::254]:80", "[fd20:ce::254]:80", "100.100.100.200:80", "[64:ff9b::a9fe:a9fe]:80",
	} {
		allowed = false
		assert.ErrorIs(t, n.checkDial("tcp", address, nil), errLinkLocal, address)
		allowed = true
		assert.NoError(t, n.checkDial("tcp", address, nil), address)
	}
	allowed = false
	for _, address := range []string{"10.96.0.10:9090", "127.0.0.1:80", "169.255.0.1:80", "[fd00::1]:80", "[2001:db8::1]:443"} {
		assert.NoError(t, n.checkDial("tcp", address, nil), address)
	}
	assert.NoError(t, n.checkHost("prometheus.monitoring"))
}
