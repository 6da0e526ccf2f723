package proc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Traffic is what has passed a socket in both directions, without TCP's own keepalives. The zero value is unknown.
type Traffic struct {
	Known          bool
	Bytes, Packets uint64
	// MinAge is how old the connection is at least.
	MinAge time.Duration
}

func trafficOf(info *unix.TCPInfo) Traffic {
	return Traffic{
		Known:   true,
		Bytes:   info.Bytes_acked + info.Bytes_received,
		Packets: uint64(info.Data_segs_in) + uint64(info.Data_segs_out),
		MinAge:  time.Duration(max(info.Last_data_sent, info.Last_data_recv)) * time.Millisecond,
	}
}

// ErrNotConnected says that a descriptor is not, or no longer, the established TCP socket that it was taken for.
var ErrNotConnected = errors.New("the descriptor is no established TCP socket")

// Traffic copies the descriptor for a moment, to ask the socket for its counters. It reads no data. That works
// across network namespaces, and needs Linux 5.6 and CAP_SYS_PTRACE under the usual seccomp profiles.
func (d Descriptor) Traffic() (Traffic, error) {
	fd, err := d.borrow()
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EBADF) {
		return Traffic{}, ErrNotConnected
	} else if err != nil {
		return Traffic{}, err
	}
	defer closeFD(fd)
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	var stat unix.Stat_t
	if err != nil || info.State != established || unix.Fstat(fd, &stat) != nil || stat.Ino != d.Inode {
		return Traffic{}, ErrNotConnected
	}
	return trafficOf(info), nil
}

func (d Descriptor) borrow() (int, error) {
	process, err := unix.PidfdOpen(d.PID, 0)
	if err != nil {
		return 0, err
	}
	defer closeFD(process)
	return unix.PidfdGetfd(process, d.FD, 0)
}

// diagRequest is a netlink header and a struct inet_diag_req_v2.
type diagRequest struct {
	unix.NlMsghdr
	Family, Protocol, Extensions, _ uint8
	States                          uint32
	_                               [48]byte
}

// diagReply is a struct inet_diag_msg. Its ports are in network order.
type diagReply struct {
	Family, State, Timer, _ uint8
	LocalPort, RemotePort   [2]byte
	Local, Remote           [16]byte
	_                       [3]uint32
	Expires, _, _           uint32
	UID, Inode              uint32
}

// diagInfo is INET_DIAG_INFO, the attribute that holds a struct tcp_info.
const diagInfo = 2

// OwnSockets visits the sockets of the caller's network namespace, with their Traffic. It uses
// sock_diag(7), which needs no privilege but which a kernel or a sandbox may lack.
func OwnSockets(visit func(Socket)) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return fmt.Errorf("opening a sock_diag socket: %w", err)
	}
	defer closeFD(fd)
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		request := diagRequest{Family: family, Protocol: unix.IPPROTO_TCP, Extensions: 1 << (diagInfo - 1), States: 1<<established | 1<<listening}
		request.NlMsghdr = unix.NlMsghdr{Len: uint32(unsafe.Sizeof(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP}
		if _, err = unix.Write(fd, bytesOf(&request)); err == nil {
			err = readDump(fd, visit)
		}
		if err != nil {
			return fmt.Errorf("asking sock_diag: %w", err)
		}
	}
	return nil
}

func readDump(fd int, visit func(Socket)) error {
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	for {
		n, err := uninterrupted(func() (int, error) { return unix.Read(fd, buf[:]) })
		if err != nil {
			return err
		}
		messages, err := syscall.ParseNetlinkMessage(buf[:n])
		if err != nil {
			return err
		}
		for _, m := range messages {
			if m.Header.Type != unix.NLMSG_DONE && m.Header.Type != unix.NLMSG_ERROR {
				visit(parseDiag(m.Data))
				continue
			}
			var code int32
			if copy(bytesOf(&code), m.Data); code < 0 {
				return unix.Errno(-code)
			}
			return nil
		}
	}
}

func parseDiag(data []byte) Socket {
	var reply diagReply
	attributes := data[copy(bytesOf(&reply), data):]
	address := func(raw [16]byte, port [2]byte) netip.AddrPort {
		ip := netip.AddrFrom16(raw).Unmap()
		if reply.Family == unix.AF_INET {
			ip = netip.AddrFrom4([4]byte(raw[:4]))
		}
		return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(port[:]))
	}
	s := Socket{Local: address(reply.Local, reply.LocalPort), Remote: address(reply.Remote, reply.RemotePort), UID: uint64(reply.UID), Inode: uint64(reply.Inode)}
	s.Listening = reply.State == listening
	if reply.Timer == keepaliveTimer {
		s.Keepalive = time.Duration(max(reply.Expires, 1)) * time.Millisecond
	}
	for len(attributes) >= unix.SizeofRtAttr {
		length := int(binary.NativeEndian.Uint16(attributes))
		if length < unix.SizeofRtAttr || length > len(attributes) {
			break
		}
		if binary.NativeEndian.Uint16(attributes[2:]) == diagInfo {
			var info unix.TCPInfo // The kernel's may be shorter or longer.
			copy(bytesOf(&info), attributes[unix.SizeofRtAttr:length])
			s.Traffic = trafficOf(&info)
		}
		attributes = attributes[min((length+3)&^3, len(attributes)):]
	}
	return s
}

// bytesOf returns the memory of a value that holds no pointers.
func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}
