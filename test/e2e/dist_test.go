//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestInstallYAMLHoldsAPod replaces the shared install with the one from `make dist`, which is the same but for
// the image's name, and so can stay. The empty namespace stays too, since deleting it is slow. TestManual, in
// test/contract/docs, applies the file to a cluster without one.
func TestInstallYAMLHoldsAPod(t *testing.T) {
	s := newExclusiveSandbox(t).under(nodeTracker)
	files := s.copyDist()
	s.create(s.newPod("busy"))

	s.removeInstall()

	_, err := target.kubectl(t.Context(), "apply", "--warnings-as-errors", "-f", files.only(t, "install.yaml"))
	require.NoError(t, err)
	require.NoError(t, target.waitSettled(t.Context()))
	s.requireInstallRuns(files.image)

	pod := s.waitReady("busy")
	s.waitFree(pod)
	shell := s.login(pod)
	s.waitHeld(pod)
	s.waitWebhookRefuses(pod)
	shell.logout()
	s.waitFree(pod)
	assert.NoError(t, s.tryEviction(pod))
	assert.NoError(t, target.checkOperator())
}

// dist is a folder outside the checkout with the files of a release, whose manifests name image.
type dist struct{ dir, image string }

// copyDist uses the release whose image run.sh loaded onto the local node. For any other cluster it
// makes the manifests alone, for the image under test.
func (s *sandbox) copyDist() dist {
	s.t.Helper()
	run := func(dir string, command ...string) {
		cmd := exec.CommandContext(s.t.Context(), command[0], command[1:]...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		require.NoError(s.t, err, "%s: %s", strings.Join(command, " "), out)
	}
	files := dist{dir: filepath.Join(s.t.TempDir(), "dist"), image: os.Getenv("E2E_DIST_IMAGE")}
	if built := os.Getenv("E2E_DIST"); built != "" {
		require.NoError(s.t, os.CopyFS(files.dir, os.DirFS(built)))
	} else {
		script, err := filepath.Abs(filepath.Join(repoRoot, "test", "rig", "dist.sh"))
		require.NoError(s.t, err)
		if files.image = target.image; !strings.ContainsAny(filepath.Base(files.image), ":@") {
			files.image += ":latest"
		}
		run(filepath.Dir(files.dir), "env", "PARTS=manifests", "VERSION=v1.0.0", "IMAGE="+files.image, script)
	}
	run(files.dir, "sha256sum", "--check", "SHA256SUMS")
	return files
}

// only returns the path of the one file that matches.
func (d dist) only(t *testing.T, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(d.dir, pattern))
	require.NoError(t, err)
	require.Len(t, paths, 1, pattern)
	return paths[0]
}
