//go:build !unix

package trackerclient

import "net"

// silent cannot tell on this system, so no connection is used twice.
func silent(*net.TCPConn) bool { return false }
