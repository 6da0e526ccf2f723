package proc

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// The kernel's numbers for a TCP socket's state and for its timer.
const (
	established    = 1
	listening      = 10
	keepaliveTimer = 2
)

// Socket is one end of an established TCP connection, or a listener.
type Socket struct {
	Listening     bool
	Local, Remote netip.AddrPort
	// UID is the user who made or accepted the socket.
	UID uint64
	// Inode is zero until the server accepts the connection.
	Inode uint64
	// Keepalive is the time until the next TCP keepalive. It is zero if there are none, or another timer is running.
	Keepalive time.Duration
	Traffic   Traffic
}

// Network is the network namespace of one process. Any user may read it.
type Network struct{ dir string }

// Network returns the network namespace of a process.
func (f FS) Network(pid int) Network { return Network{f.path(pid, "net/")} }

// OwnNetwork returns the caller's network namespace.
func (f FS) OwnNetwork() Network { return Network{f.dir + "/self/net/"} }

// TCPCounters cost little to read. While they stay the same, so does the set of connections.
type TCPCounters struct{ Dialled, Accepted, Established uint64 }

// TCPCounters reads the counters of IPv4 and IPv6 together.
func (n Network) TCPCounters() (TCPCounters, error) {
	return parseFile(unix.AT_FDCWD, n.dir+"snmp", parseTCPCounters)
}

func parseTCPCounters(data []byte) (TCPCounters, error) {
	// The first line that starts like this has the names, and the second the values.
	_, rest, _ := bytes.Cut(data, []byte("\nTcp: "))
	const activeOpens, passiveOpens, currEstab = 4, 5, 8
	if fields := bytes.Fields(statusLine(rest, "\nTcp: ")); len(fields) > currEstab {
		dialled, ok1 := number(fields[activeOpens])
		accepted, ok2 := number(fields[passiveOpens])
		current, ok3 := number(fields[currEstab])
		if ok1 && ok2 && ok3 {
			return TCPCounters{dialled, accepted, current}, nil
		}
	}
	return TCPCounters{}, errors.New("the snmp file has no TCP counters")
}

// LoopbackBytes counts what has passed the loopback interface.
func (n Network) LoopbackBytes() (uint64, error) {
	return parseFile(unix.AT_FDCWD, n.dir+"dev", func(data []byte) (uint64, error) {
		received, _, _ := bytes.Cut(bytes.TrimSpace(statusLine(data, " lo:")), []byte(" "))
		if count, ok := number(received); ok {
			return count, nil
		}
		return 0, errors.New("the dev file has no loopback interface")
	})
}

// Sockets visits the sockets, without their Traffic. It is costly, because the kernel walks a
// table that all network namespaces share.
func (n Network) Sockets(visit func(Socket)) error {
	for _, name := range []string{"tcp", "tcp6"} {
		if name == "tcp6" && n.lacksIPv6() {
			break
		}
		file, err := os.Open(n.dir + name)
		if err != nil {
			return err
		}
		err = parseSockets(file, visit)
		_ = file.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// lacksIPv6 reports whether there is no such TCP socket, which saves half the cost.
func (n Network) lacksIPv6() bool {
	none, err := parseFile(unix.AT_FDCWD, n.dir+"sockstat6", func(data []byte) (bool, error) {
		return string(statusLine(data, "TCP6: inuse ")) == "0", nil
	})
	return none || Exited(err)
}

func parseSockets(table io.Reader, visit func(Socket)) error {
	const local, remote, state, timer, uid, inode = 1, 2, 3, 5, 7, 9
	lines := bufio.NewScanner(table)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) <= inode || fields[state] != "01" && fields[state] != "0A" {
			continue
		}
		s := Socket{Listening: fields[state] == "0A", Local: parseAddress(fields[local]), Remote: parseAddress(fields[remote])}
		s.UID, _ = number([]byte(fields[uid]))
		s.Inode, _ = number([]byte(fields[inode]))
		if left, found := strings.CutPrefix(fields[timer], "02:"); found {
			ticks, _ := strconv.ParseUint(left, 16, 32)
			s.Keepalive = time.Duration(max(ticks, 1)) * tick
		}
		visit(s)
	}
	return lines.Err()
}

// parseAddress reads ADDRESS:PORT in hexadecimal. Each four bytes of the address are in the machine's order.
func parseAddress(text string) netip.AddrPort {
	host, portText, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(host)
	for word := raw; len(word) >= 4; word = word[4:] {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	address, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}
