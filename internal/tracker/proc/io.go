package proc

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"
)

// IO counts the calls of read and write by a process and the children that it waited for, and the bytes
// that they moved. Calls of send and recv are not among them.
type IO struct{ Read, Written, Reads, Writes uint64 }

// IO needs the right to trace the process.
func (f FS) IO(pid int) (IO, error) { return parseFile(unix.AT_FDCWD, f.path(pid, "io"), parseIO) }

func parseIO(data []byte) (IO, error) {
	var io IO
	for key, into := range map[string]*uint64{"rchar: ": &io.Read, "wchar: ": &io.Written, "syscr: ": &io.Reads, "syscw: ": &io.Writes} {
		var ok bool
		if *into, ok = number(statusLine(data, key)); !ok {
			return IO{}, fmt.Errorf("the io file has no %q", key)
		}
	}
	return io, nil
}

// Descriptor is an open socket or pipe.
type Descriptor struct {
	PID, FD int
	Inode   uint64
	Pipe    bool
}

// ErrTooMany says that a process has more descriptors than the caller wanted to look at.
var ErrTooMany = errors.New("too many descriptors")

// Descriptors visits the process's sockets and pipes, and takes each descriptor that it looks at out of
// budget. It needs the right to trace the process, and follows no link.
func (f FS) Descriptors(pid int, budget *int, visit func(Descriptor)) error {
	dir, err := open(unix.AT_FDCWD, f.path(pid, "fd"), unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer closeFD(dir)
	var target [32]byte
	return eachNumberedAt(dir, func(e Entry) error {
		if *budget--; *budget < 0 {
			return ErrTooMany
		}
		n, err := unix.Readlinkat(dir, strconv.Itoa(e.PID), target[:])
		if Exited(err) || errors.Is(err, unix.ENAMETOOLONG) {
			return nil
		} else if err != nil {
			return err
		}
		kind, rest, _ := bytes.Cut(target[:n], []byte(":["))
		if inode, ok := number(bytes.TrimSuffix(rest, []byte("]"))); ok && (string(kind) == "socket" || string(kind) == "pipe") {
			visit(Descriptor{PID: pid, FD: e.PID, Inode: inode, Pipe: string(kind) == "pipe"})
		}
		return nil
	})
}
