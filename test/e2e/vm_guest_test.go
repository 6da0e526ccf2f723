//go:build e2e && vm

package e2e

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The two nodes of `make e2e-vm`.
const (
	hostNode  = "node-1"
	guestNode = "node-2"
)

func init() {
	setUp = (*cluster).installBesideGuest
	patience *= 2 // Under emulation on a busy machine, a pod can take minutes to start.
}

// installBesideGuest puts the operator on the fast node and then cordons that, so that every test's pods run on the guest.
func (c *cluster) installBesideGuest(ctx context.Context) error {
	if err := c.scheduleOnlyOn(ctx, hostNode, guestNode); err != nil {
		return err
	}
	if err := c.install(ctx); err != nil {
		return err
	}
	return c.scheduleOnlyOn(ctx, guestNode, hostNode)
}

func (c *cluster) scheduleOnlyOn(ctx context.Context, node, other string) error {
	if _, err := c.kubectl(ctx, "cordon", other); err != nil {
		return err
	}
	_, err := c.kubectl(ctx, "uncordon", node)
	return err
}

// sshToGuest prepares an ssh command. The flags come before the guest's name, and an empty script gives a shell.
func sshToGuest(ctx context.Context, script string, flags ...string) *exec.Cmd {
	config := filepath.Join(os.Getenv("CLUSTER_DIR"), "vm", "ssh_config")
	return exec.CommandContext(ctx, "ssh", append(append([]string{"-F", config}, flags...), guestNode, script)...)
}

// runOnGuest runs a script as root and returns its standard output. The error includes standard error.
func runOnGuest(ctx context.Context, input io.Reader, script string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stderr strings.Builder
	cmd := sshToGuest(ctx, "set -e; "+script)
	cmd.Stdin, cmd.Stderr = input, &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("on the guest, %s: %w: %s", script, err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (s *sandbox) onGuest(script string) string {
	s.t.Helper()
	out, err := runOnGuest(s.t.Context(), nil, script)
	require.NoError(s.t, err)
	return out
}

func (s *sandbox) waitGuestPrints(want, script string) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("%q prints %q on the guest", script, want), func(c *assert.CollectT) {
		out, err := runOnGuest(s.t.Context(), nil, script)
		require.NoError(c, err)
		require.Regexp(c, want, out)
	})
}

// onGuestAtEnd runs a script when the test ends. Later calls run first.
func (s *sandbox) onGuestAtEnd(script string) {
	s.cleanup(func(ctx context.Context) error {
		out, err := runOnGuest(ctx, nil, script)
		if s.t.Failed() && out != "" {
			s.t.Log(out)
		}
		return err
	})
}

func (s *sandbox) writeOnGuest(path string, content io.Reader) {
	s.t.Helper()
	_, err := runOnGuest(s.t.Context(), content, "install -D -m 644 /dev/stdin "+path)
	require.NoError(s.t, err)
}
