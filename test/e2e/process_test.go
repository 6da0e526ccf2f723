//go:build e2e

package e2e

import (
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// process is a command, usually kubectl, that runs on a pseudo-terminal beside the test. It is killed when the test ends.
type process struct {
	s        *sandbox
	terminal *os.File
	kill     func() error
	output   transcript
	done     chan struct{}
	err      error // set before done is closed
}

func (s *sandbox) start(args ...string) *process {
	s.t.Helper()
	return s.startCommand(target.command(s.t.Context(), append([]string{"-n", s.namespace}, args...)...))
}

// startCommand is start for any command that ends with the test's context.
func (s *sandbox) startCommand(cmd *exec.Cmd) *process {
	s.t.Helper()
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 200})
	require.NoError(s.t, err)
	p := &process{s: s, terminal: terminal, kill: cmd.Process.Kill, done: make(chan struct{})}
	p.output.grew = make(chan struct{}, 1)
	go func() {
		defer close(p.done)
		_, _ = io.Copy(&p.output, terminal) // ends with EIO when kubectl exits
		p.err = cmd.Wait()
	}()
	s.cleanup(func(context.Context) error {
		<-p.done
		if s.t.Failed() {
			s.t.Logf("%s printed %q", cmd, p.output.String())
		}
		return terminal.Close()
	})
	return p
}

// expect waits until text has been printed that many times in all. It does not poll, so
// the caller can act at the very moment of a prompt.
func (p *process) expect(text string, times int) {
	p.s.t.Helper()
	printed := func() bool { return strings.Count(p.output.String(), text) >= times }
	timeout := time.After(patience)
	for !printed() {
		select {
		case <-p.output.grew:
		case <-p.done:
			require.True(p.s.t, printed(), "kubectl exited (%v) before it printed %q %d times", p.err, text, times)
		case <-timeout:
			require.FailNowf(p.s.t, "timed out", "kubectl did not print %q %d times", text, times)
		}
	}
}

// wait returns once kubectl has succeeded.
func (p *process) wait() {
	p.s.t.Helper()
	select {
	case <-p.done:
		require.NoError(p.s.t, p.err)
	case <-time.After(patience):
		require.FailNow(p.s.t, "kubectl did not exit")
	}
}

// session is a shell that someone is logged in to.
type session struct{ *process }

// login runs `kubectl exec -it` and returns when the shell shows its prompt.
func (s *sandbox) login(pod *corev1.Pod, flags ...string) session {
	s.t.Helper()
	p := s.start(append(flags, "exec", "-it", pod.Name, "-c", shellContainer, "--", "sh")...)
	p.expect("$ ", 1)
	return session{p}
}

func (p session) typeLine(line string) {
	p.s.t.Helper()
	_, err := io.WriteString(p.terminal, line+"\r")
	require.NoError(p.s.t, err)
}

// logout types exit. Killing kubectl instead would leave the shell running in the pod.
func (p session) logout() {
	p.s.t.Helper()
	p.typeLine("exit 0")
	p.wait()
}

// drain starts `kubectl drain` on the pod's node, for this sandbox's pods only.
// The node is uncordoned when the test ends.
func (s *sandbox) drain(pod *corev1.Pod) *process {
	s.t.Helper()
	require.True(s.t, s.exclusive, "a drain cordons the node, so its test needs newExclusiveSandbox")
	s.cleanup(func(ctx context.Context) error {
		_, err := target.kubectl(ctx, "uncordon", pod.Spec.NodeName)
		return err
	})
	return s.start("drain", pod.Spec.NodeName, "--pod-selector", sandboxLabel+"="+s.namespace, "--force", "--delete-emptydir-data")
}

// transcript is output that may be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
	grew chan struct{}
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case t.grew <- struct{}{}:
	default:
	}
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
