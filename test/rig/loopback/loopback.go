// Package loopback hands out addresses in 127.0.0.0/8 that no other test
// process is using. A server with an address of its own can stop and return
// on the same port, and any number of simulated pods can listen on 8080.
package loopback

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// Address is a reserved loopback IP address.
type Address struct {
	IP net.IP

	claim net.Listener
}

// Reserve picks an address and keeps it until Release or the process's end.
func Reserve() (*Address, error) {
	for {
		// 127.0.x.x and 127.1.x.x are left to the system's own services.
		ip := net.IPv4(127, byte(2+rand.IntN(250)), byte(rand.IntN(256)), byte(1+rand.IntN(254)))
		// An abstract socket's name is unique in the network namespace,
		// across users, and vanishes with its process.
		claim, err := net.Listen("unix", "@holdfast-test/"+ip.String())
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("reserve a loopback address (this needs Linux): %w", err)
		}
		return &Address{IP: ip, claim: claim}, nil
	}
}

// FreePorts returns n distinct "ip:port" pairs on which nothing listens.
func (a *Address) FreePorts(n int) ([]string, error) {
	free := make([]string, n)
	for i := range free {
		listener, err := net.Listen("tcp", a.Port(0))
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }()
		free[i] = listener.Addr().String()
	}
	return free, nil
}

// Port returns "ip:port".
func (a *Address) Port(port int) string {
	return net.JoinHostPort(a.IP.String(), strconv.Itoa(port))
}

// Release gives the address back.
func (a *Address) Release() { _ = a.claim.Close() }
