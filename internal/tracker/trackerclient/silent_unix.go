//go:build unix

package trackerclient

import (
	"errors"
	"net"
	"syscall"
)

// silent reports, without waiting, whether conn is open and has nothing to read. If not, conn is spoilt.
func silent(conn *net.TCPConn) bool {
	socket, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	var readErr error
	err = socket.Read(func(fd uintptr) bool {
		_, readErr = syscall.Read(int(fd), make([]byte, 1))
		return true
	})
	return err == nil && errors.Is(readErr, syscall.EAGAIN)
}
