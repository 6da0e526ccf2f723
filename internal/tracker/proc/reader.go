package proc

import (
	"fmt"
	"io/fs"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Each open stat file holds a page of the kernel's memory. Past these limits, on one Reader and on all of
// them together, a file is opened for each read.
const (
	maxKeptEach = 2048
	maxKept     = 8192
)

var kept atomic.Int64

// keepLimit leaves most descriptors for everything else.
func keepLimit() int64 {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return 0
	}
	return int64(min(limit.Cur/4, maxKept))
}

// Reader reads the same processes again and again. It keeps their stat files open, since opening one costs
// more than reading it. It is not safe for concurrent use, and must be closed.
type Reader struct {
	fs    FS
	files map[int]keptFile // by PID
	round uint64
}

type keptFile struct {
	fd    int
	round uint64 // the last in which it was asked for
}

// NewReader returns a Reader with nothing open.
func (f FS) NewReader() *Reader { return &Reader{fs: f, files: map[int]keptFile{}} }

// Living reads the processes, leaving out those that have ended, and forgets all others.
func (r *Reader) Living(pids []int) ([]Process, error) {
	r.round++
	limit := keepLimit()
	processes := make([]Process, 0, len(pids))
	for _, pid := range pids {
		p, err := r.read(pid, limit)
		if err != nil && !Exited(err) {
			return nil, fmt.Errorf("reading process %d: %w", pid, err)
		}
		if p.PID = pid; err == nil && !p.Dead {
			processes = append(processes, p)
		}
	}
	for pid, file := range r.files {
		if file.round != r.round {
			r.forget(pid)
		}
	}
	return processes, nil
}

func (r *Reader) read(pid int, limit int64) (Process, error) {
	if file, ok := r.files[pid]; ok {
		if p, err := parseOpen(file.fd, parseStat); err == nil {
			r.files[pid] = keptFile{file.fd, r.round}
			return p, nil
		}
		r.forget(pid) // the PID may be another process's by now
	}
	if len(r.files) >= maxKeptEach || kept.Load() >= limit {
		return r.fs.Process(pid)
	}
	path := r.fs.path(pid, "stat")
	fd, err := open(unix.AT_FDCWD, path, unix.O_RDONLY)
	if err != nil {
		return Process{}, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	kept.Add(1)
	r.files[pid] = keptFile{fd, r.round}
	return parseOpen(fd, parseStat)
}

func (r *Reader) forget(pid int) {
	closeFD(r.files[pid].fd)
	delete(r.files, pid)
	kept.Add(-1)
}

// Close closes the files that are kept. The Reader may be used again.
func (r *Reader) Close() {
	for pid := range r.files {
		r.forget(pid)
	}
}
