package simnode

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/creack/pty"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/test/rig/process"
)

// Session is a shell on a pseudo-terminal, as kubectl exec -it would open.
type Session struct {
	box      *sandbox
	shell    *process.Process
	terminal *os.File
	output   process.Log
}

// Login starts /bin/sh in a pod that is running on this node. The pod's tracker
// sees the shell at once, and what the shell starts within about 100 ms. The
// session ends with Logout, the shell's exit or the pod's deletion.
func (n *Node) Login(pod *corev1.Pod) (*Session, error) {
	terminal, tty, err := pty.Open()
	if err != nil {
		return nil, fmt.Errorf("open a pseudo-terminal: %w", err)
	}
	defer func() { _ = tty.Close() }()

	cmd := exec.Command("/bin/sh", "-i")
	cmd.Dir = n.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + n.dir, "TERM=dumb", "PS1=" + pod.Name + "$ "}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setctty: true}

	s := &Session{terminal: terminal}
	err = n.inSandbox(pod, func(box *sandbox) (err error) {
		s.box = box
		s.shell, err = box.spawn(cmd)
		return err
	})
	if err != nil {
		_ = terminal.Close()
		return nil, err
	}
	go func() {
		_, _ = io.Copy(&s.output, terminal) // ends with EIO when the last user of the terminal is gone
		_ = terminal.Close()
	}()
	return s, nil
}

// Spawn starts a long-running command in a pod, with no terminal. It ends with
// the pod at the latest.
func (n *Node) Spawn(pod *corev1.Pod, cmd *exec.Cmd) (p *process.Process, err error) {
	err = n.inSandbox(pod, func(box *sandbox) error {
		p, err = box.spawn(cmd)
		return err
	})
	return p, err
}

func (s *sandbox) spawn(cmd *exec.Cmd) (*process.Process, error) {
	p, err := process.Start(cmd)
	if err != nil {
		return nil, err
	}
	return p, s.adopt(p)
}

// Type sends keystrokes. End a command with "\n".
func (s *Session) Type(keys string) error {
	_, err := s.terminal.WriteString(keys)
	return err
}

// Output returns what the terminal has shown so far, echoed keystrokes included.
func (s *Session) Output() string { return s.output.String() }

// PID returns the shell's process ID.
func (s *Session) PID() int { return s.shell.PID() }

// Done is closed once the shell has ended, for whatever reason.
func (s *Session) Done() <-chan struct{} { return s.shell.Done() }

// Logout ends the shell and its jobs; the tracker no longer sees them when it
// returns. A process that left the session, as a daemon does, stays in the pod.
// Logout may be called on a session that has ended.
func (s *Session) Logout() {
	s.box.mu.Lock()
	defer s.box.mu.Unlock()
	s.box.killMembers(func(session int) bool { return session == s.shell.PID() })
}
