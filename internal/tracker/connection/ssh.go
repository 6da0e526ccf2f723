package connection

import "time"

// An ssh keepalive and its answer are each one packet of at most 100 bytes, and each side sends at most one a second.
const (
	keepaliveBytes   = 128
	keepalivesPerSec = 4
)

// IsSSHServer reports whether a process of this name may serve an ssh connection.
func IsSSHServer(name string) bool {
	return name == "sshd" || name == "sshd-session" || name == "dropbear"
}

// BeyondKeepalives reports whether the packets of an ssh connection were too large or too many to be only keepalives.
func BeyondKeepalives(bytes, packets uint64, within time.Duration) bool {
	return bytes > packets*keepaliveBytes || float64(packets) > keepalivesPerSec*(within.Seconds()+1)
}
