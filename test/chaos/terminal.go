package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/creack/pty"
	corev1 "k8s.io/api/core/v1"
)

// terminal is our end of a shell that prints "ready" when it starts.
type terminal struct {
	cmd   *exec.Cmd
	file  *os.File
	lines *bufio.Scanner
}

func openTerminal(ctx context.Context, cmd *exec.Cmd) (*terminal, error) {
	file, err := pty.Start(cmd)
	if err != nil {
		return nil, err
	}
	t := &terminal{cmd: cmd, file: file, lines: bufio.NewScanner(file)}
	if err := t.awaitReady(ctx); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

// awaitReady skips other lines, such as a drain's warnings.
func (t *terminal) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = t.cmd.Process.Kill() })()
	last := ""
	for t.lines.Scan() {
		if last = strings.TrimSpace(t.lines.Text()); last == "ready" {
			return nil
		}
	}
	return fmt.Errorf("%s ended after %q", t.cmd.Args[0], last)
}

func (t *terminal) close() { _ = errors.Join(t.cmd.Process.Kill(), t.cmd.Wait(), t.file.Close()) }

// kubectlExec is a loginFunc. Its shell lasts for as long as a file does, so we know when it ends without
// asking kubectl or the API server.
func (w *world) kubectlExec(ctx context.Context, pod *corev1.Pod) (func(), error) {
	const shell = `trap '' HUP; echo ready; while [ -e "/flags/$0" ]; do sleep 0.5; done`
	id := rand.Text()
	flag := w.path("flags", id)
	if err := os.WriteFile(flag, nil, 0o600); err != nil {
		return nil, err
	}
	t, err := openTerminal(ctx, exec.Command("kubectl", "exec", "-it", pod.Name, "-c", "shell", "--", "sh", "-c", shell, id))
	if err != nil {
		return nil, errors.Join(err, os.Remove(flag))
	}
	return func() {
		_ = os.Remove(flag)
		t.close()
	}, nil
}

// openKeyboard starts a shell that does nothing but read. It goes through the node's containerd, so that
// keys still arrive when the API server has restarted.
func openKeyboard(ctx context.Context, pod *corev1.Pod) (*terminal, error) {
	for _, container := range pod.Status.ContainerStatuses {
		if container.Name == "shell" {
			return openTerminal(ctx, exec.Command("ctr", "--namespace", "k8s.io", "tasks", "exec", "--tty", "--exec-id", rand.Text(),
				strings.TrimPrefix(container.ContainerID, "containerd://"), "sh", "-c", `echo ready; while read -r key; do echo ready; done`))
		}
	}
	return nil, errors.New("the pod has no shell yet")
}

// press returns once the shell of openKeyboard has read a key.
func (t *terminal) press(ctx context.Context) error {
	if _, err := t.file.WriteString("\n"); err != nil {
		return err
	}
	return t.awaitReady(ctx)
}
