// Package proc reads the few facts about processes that the tracker needs. It never opens a process's
// arguments or environment, which often hold secrets. It does not use prometheus/procfs, whose parsing
// of every field would cost a node tracker more than its whole share of CPU.
package proc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// FS is a mounted proc file system, or a folder of links into one. It is safe for concurrent use.
type FS struct{ dir string }

// At returns the FS in dir.
func At(dir string) FS { return FS{dir} }

// Entry is a process's folder. Its inode changes when the PID is given to another process.
type Entry struct {
	PID   int
	Inode uint64
}

// List returns every process other than the caller.
func (f FS) List() ([]Entry, error) {
	self := f.Self()
	var entries []Entry
	err := eachNumbered(f.dir, func(e Entry) {
		if e.PID != self {
			entries = append(entries, e)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	return entries, nil
}

// Exited tells a process that is gone, before the open or before the read, from one we cannot read.
func Exited(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH)
}

func (f FS) path(pid int, name string) string {
	return f.dir + "/" + strconv.Itoa(pid) + "/" + name
}

type buffer [16 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// eachNumbered reads a folder itself, because os.ReadDir drops the inode numbers.
func eachNumbered(dir string, visit func(Entry)) error {
	fd, err := open(unix.AT_FDCWD, dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return fmt.Errorf("opening %s: %w", dir, err)
	}
	defer closeFD(fd)
	return eachNumberedAt(fd, func(e Entry) error { visit(e); return nil })
}

// eachNumberedAt stops at the first error of visit.
func eachNumberedAt(fd int, visit func(Entry) error) error {
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	for {
		n, err := uninterrupted(func() (int, error) { return unix.Getdents(fd, buf[:]) })
		if err != nil || n == 0 {
			return err
		}
		const lengthAt, nameAt = 16, 19 // in struct linux_dirent64
		for rest := buf[:n]; len(rest) > 0; {
			length := binary.NativeEndian.Uint16(rest[lengthAt:])
			name, _, _ := bytes.Cut(rest[nameAt:length], []byte{0})
			if pid, ok := number(name); ok {
				if err := visit(Entry{PID: int(pid), Inode: binary.NativeEndian.Uint64(rest)}); err != nil {
					return err
				}
			}
			rest = rest[length:]
		}
	}
}

// parseFile hands parse the content of a file that the kernel makes in one piece. parse must not keep the bytes.
func parseFile[T any](dir int, path string, parse func([]byte) (T, error)) (T, error) {
	fd, err := open(dir, path, unix.O_RDONLY)
	if err != nil {
		var zero T
		return zero, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer closeFD(fd)
	return parseOpen(fd, parse)
}

func parseOpen[T any](fd int, parse func([]byte) (T, error)) (T, error) {
	pooled := buffers.Get().(*buffer)
	defer buffers.Put(pooled)
	for buf := pooled[:]; ; buf = make([]byte, 4*len(buf)) {
		n, err := uninterrupted(func() (int, error) { return unix.Pread(fd, buf, 0) })
		if err != nil {
			var zero T
			return zero, err
		}
		if n < len(buf) {
			return parse(buf[:n])
		}
	}
}

func open(dir int, path string, flags int) (int, error) {
	return uninterrupted(func() (int, error) { return unix.Openat(dir, path, flags|unix.O_CLOEXEC, 0) })
}

func closeFD(fd int) { _ = unix.Close(fd) }

func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

func number(digits []byte) (n uint64, ok bool) {
	for _, c := range digits {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	return n, len(digits) > 0
}
