package proc

import (
	"bufio"
	"io"
	"os"
	"strings"
)

// maxMountBytes bounds the work that a container can cause by mounting.
const maxMountBytes = 1 << 20

// OnConsole reports whether the process's terminal is the one that the runtime made for a container with
// `tty: true`, which it mounts on /dev/console. Any user may read this. In doubt the answer is no.
func (f FS) OnConsole(p Process) (bool, error) {
	file, err := os.Open(f.path(p.PID, "mountinfo"))
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	return isConsole(io.LimitReader(file, maxMountBytes), p.Terminal)
}

func isConsole(mountinfo io.Reader, terminal Device) (bool, error) {
	var console, consoleFS, ptsFS string
	lines := bufio.NewScanner(mountinfo)
	lines.Buffer(nil, maxMountBytes+1)
	for lines.Scan() {
		mount, source, _ := strings.Cut(lines.Text(), " - ")
		fields := strings.Split(mount, " ") // the kernel escapes no space but ASCII's
		if !strings.HasPrefix(source, "devpts ") || len(fields) < 5 {
			continue
		}
		switch device, root, point := fields[2], fields[3], fields[4]; point {
		case "/dev/console":
			console, consoleFS = "pts"+root, device
		case "/dev/pts":
			ptsFS = device
		}
	}
	// A console from another devpts may share its number with a real login.
	return console == terminal.String() && consoleFS == ptsFS, lines.Err()
}
