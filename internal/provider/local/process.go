package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/prometheus/procfs"
)

// process identifies one process for good. PIDs are reused, and start times repeat after a reboot.
type process struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"`
	Boot  string `json:"boot"`
}

var bootID = sync.OnceValues(func() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", fmt.Errorf("the local provider needs Linux's /proc: %w", err)
	}
	return strings.TrimSpace(string(id)), nil
})

func stat(pid int) (procfs.ProcStat, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}

func self() (process, error) {
	boot, err := bootID()
	if err != nil {
		return process{}, err
	}
	s, err := stat(os.Getpid())
	return process{PID: s.PID, Start: s.Starttime, Boot: boot}, err
}

// alive is false for a zombie, which an orphan stays for ever under an init that does not reap.
func (p process) alive() (bool, error) {
	if boot, err := bootID(); err != nil || boot != p.Boot {
		return false, err
	}
	s, err := stat(p.PID)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
		return false, nil
	}
	return err == nil && s.Starttime == p.Start && s.State != "Z" && s.State != "X", err
}

// signal does nothing if the process is gone.
func (p process) signal(signals ...syscall.Signal) error {
	// The handle is a pidfd. Taken before the check, it cannot come to mean another process after it.
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return err
	}
	defer func() { _ = handle.Release() }()
	if alive, err := p.alive(); !alive {
		return err
	}
	for _, signal := range signals {
		if err := handle.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return fmt.Errorf("signal process %d: %w", p.PID, err)
		}
	}
	return nil
}

// marker is in the environment of an instance's agent, and so of the commands that it runs.
func marker(id string) string { return "HOLDFAST_LOCAL_INSTANCE=" + id }

// killLeftovers ends what a dead agent left running. Its commands have sessions of their own, so they are
// known by the marker alone.
func (p process) killLeftovers(marker string) error {
	if boot, err := bootID(); err != nil || boot != p.Boot {
		return err
	}
	all, err := procfs.AllProcs()
	if err != nil {
		return err
	}
	for _, proc := range all {
		s, err := proc.Stat()
		if err != nil || s.Starttime < p.Start {
			continue
		}
		if environment, _ := proc.Environ(); slices.Contains(environment, marker) {
			if err := (process{PID: s.PID, Start: s.Starttime, Boot: p.Boot}).signal(syscall.SIGKILL); err != nil {
				return err
			}
		}
	}
	return nil
}
