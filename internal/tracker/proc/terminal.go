package proc

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Device is a terminal's device number, in the encoding of the stat file.
type Device uint32

func (d Device) split() (major, minor uint32) {
	return uint32(d >> 8 & 0xfff), uint32(d&0xff | d>>12&0xfff00)
}

func (d Device) isPseudo() bool {
	major, _ := d.split()
	return major >= 136 && major <= 143
}

// String returns a name such as "pts/0".
func (d Device) String() string {
	switch major, minor := d.split(); {
	case d.isPseudo():
		return fmt.Sprintf("pts/%d", (major-136)<<8+minor)
	case major == 4 && minor < 64:
		return fmt.Sprintf("tty%d", minor)
	case major == 4:
		return fmt.Sprintf("ttyS%d", minor-64)
	case major == 5 && minor == 1:
		return "console"
	default:
		return fmt.Sprintf("%d:%d", major, minor)
	}
}

// Terminal is a checked reference to a pseudo-terminal. Holding it does not open the device.
type Terminal struct {
	fd int
	// Read is when input was last read. The kernel moves it only on the first read in each ReadStep.
	Read time.Time
	// Changed is when the terminal was made, or its owner or mode last set.
	Changed time.Time
}

// ReadStep is the resolution of Terminal.Read. Steps start at multiples of it in Unix time.
const ReadStep = 8 * time.Second

var (
	errNotOpen   = errors.New("no process has the terminal open for writing as its standard input, output or error")
	errNotPseudo = errors.New("consoles and serial lines are never written to")
)

// Terminal finds p's controlling terminal among its standard streams. The caller must close it.
//
// No path inside the container is resolved, so its links and mounts cannot redirect us. A stream is taken
// only if it is on devpts, has the terminal's number, and is open for writing: the tracker can never
// be made to write where the process could not. Anything else is referenced with O_PATH, never opened.
func (f FS) Terminal(p Process) (*Terminal, error) {
	if !p.Terminal.isPseudo() {
		return nil, errNotPseudo
	}
	dir, err := open(unix.AT_FDCWD, f.path(p.PID, "."), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer closeFD(dir)
	// dir stays with one process even if the PID is used again, so one check that it is still p is enough.
	if now, err := parseFile(dir, "stat", parseStat); err != nil {
		return nil, err
	} else if now.Start != p.Start || now.Terminal != p.Terminal {
		return nil, unix.ESRCH
	}
	for _, stream := range []string{"0", "1", "2"} {
		fd, err := open(dir, "fd/"+stream, unix.O_PATH)
		if errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("reaching the terminal of process %d: %w", p.PID, err)
		}
		if stat, ok := statTerminal(fd, p.Terminal); ok && writes(dir, stream, fd) {
			return &Terminal{fd: fd, Read: timeOf(stat.Atime), Changed: timeOf(stat.Ctime)}, nil
		}
		closeFD(fd)
	}
	return nil, errNotOpen
}

func statTerminal(fd int, want Device) (unix.Statx_t, bool) {
	major, minor := want.split()
	stat, err := statCached(fd)
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFCHR || stat.Rdev_major != major || stat.Rdev_minor != minor {
		return stat, false
	}
	var fs unix.Statfs_t
	return stat, unix.Fstatfs(fd, &fs) == nil && fs.Type == unix.DEVPTS_SUPER_MAGIC
}

// statCached does not ask the server of a network or FUSE file, which might never answer.
func statCached(fd int) (stat unix.Statx_t, err error) {
	err = unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_ATIME|unix.STATX_CTIME, &stat)
	return stat, err
}

// writes reports whether the stream is open for writing, on the same mount as our reference. fdinfo gives
// both at one instant, so the process gains nothing by swapping the stream between our two reads.
func writes(dir int, stream string, ours int) bool {
	theirs, err := parseFile(dir, "fdinfo/"+stream, parseFDInfo)
	if err != nil || theirs.flags&unix.O_ACCMODE != unix.O_WRONLY && theirs.flags&unix.O_ACCMODE != unix.O_RDWR {
		return false
	}
	mine, err := parseFile(unix.AT_FDCWD, "/proc/self/fdinfo/"+strconv.Itoa(ours), parseFDInfo)
	return err == nil && mine.mount == theirs.mount
}

type fdInfo struct{ flags, mount int }

func parseFDInfo(data []byte) (info fdInfo, err error) {
	var position int64
	_, err = fmt.Sscanf(string(data), "pos: %d\nflags: %o\nmnt_id: %d", &position, &info.flags, &info.mount)
	return info, err
}

func timeOf(t unix.StatxTimestamp) time.Time { return time.Unix(t.Sec, int64(t.Nsec)) }

// Close drops the reference.
func (t *Terminal) Close() { closeFD(t.fd) }

// ErrFull is returned by Write when the terminal takes no more output for now.
var ErrFull = errors.New("the terminal is full or its output is stopped")

// Write shows as much of text as fits. It never blocks, and never makes the terminal ours.
func (t *Terminal) Write(text []byte) (int, error) {
	fd, err := open(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(t.fd), unix.O_WRONLY|unix.O_NOCTTY|unix.O_NONBLOCK)
	if err != nil {
		return 0, fmt.Errorf("opening the terminal: %w", err)
	}
	defer closeFD(fd)
	n, err := uninterrupted(func() (int, error) { return unix.Write(fd, text) })
	if errors.Is(err, unix.EAGAIN) || err == nil && n < len(text) {
		err = ErrFull
	}
	return max(n, 0), err
}

// SeesEveryRead is whether Terminal.Read also moves on a read through /dev/tty, as pagers and password
// prompts do. Older kernels put that time on the /dev/tty node instead.
var SeesEveryRead = sync.OnceValue(func() bool {
	var name unix.Utsname
	var major, minor int
	if unix.Uname(&name) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	}
	return major > 6 || major == 6 && minor >= 6
})

// AliasRead returns when input was last read through the /dev/tty that p has open among its first
// descriptors, or the zero time. The node is shared by all the terminals of a container.
func (f FS) AliasRead(p Process) time.Time {
	const descriptors = 8
	for i := range descriptors {
		fd, err := open(unix.AT_FDCWD, f.path(p.PID, "fd/"+strconv.Itoa(i)), unix.O_PATH)
		if err != nil {
			continue
		}
		stat, err := statCached(fd)
		closeFD(fd)
		if err == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev_major == 5 && stat.Rdev_minor == 0 {
			return timeOf(stat.Atime)
		}
	}
	return time.Time{}
}
