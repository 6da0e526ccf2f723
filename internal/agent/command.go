package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"time"
)

const (
	// outputTime is how long output is read after a command has ended, from children that it left running.
	outputTime = 500 * time.Millisecond
	tailBytes  = 256
)

// runCommand runs argv without a shell, and kills its process group when ctx ends. An error quotes the
// last line of output.
func runCommand(ctx context.Context, argv []string) error {
	var output tail
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, outputTime
	// In a session of its own it has no terminal, so it never counts as someone's work.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	if line := output.lastLine(); len(line) > 0 {
		return fmt.Errorf("%w: %s", err, line)
	}
	return err
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p[max(len(p)-tailBytes, 0):]...)
	*t = (*t)[max(len(*t)-tailBytes, 0):]
	return len(p), nil
}

func (t *tail) lastLine() []byte {
	text := bytes.TrimSpace(*t)
	return text[bytes.LastIndexByte(text, '\n')+1:]
}
