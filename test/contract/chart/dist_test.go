//go:build configtools

package chart

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/test/rig/assets"
)

// makeManifests runs the script behind `make dist` in dir, and returns all that it prints.
func makeManifests(t *testing.T, dir string, variables ...string) (string, error) {
	t.Helper()
	bin, err := assets.Ensure(t.Context(), os.Stderr)
	require.NoError(t, err)
	script, err := filepath.Abs("../../rig/dist.sh")
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), script)
	cmd.Dir = dir
	cmd.Env = append(append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "PARTS=manifests", "VERSION=v1.2.3", "IMAGE="), variables...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestReleasedManifestsNameTheImage(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("0", 64)
	for _, c := range []struct{ version, image, want, chart string }{
		{"v1.2.3", "", "holdfast:v1.2.3", "holdfast-1.2.3.tgz"},
		{"1234567", "registry.example:5000/a/b", "registry.example:5000/a/b:1234567", "holdfast-0.1.0.tgz"},
		{"v1.2.3-4-gabc", "a/b:1.10", "a/b:1.10", "holdfast-1.2.3-4-gabc.tgz"},
		{"v1.2.3", "a/b" + digest, "a/b" + digest, "holdfast-1.2.3.tgz"},
	} {
		t.Run(c.want, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			out, err := makeManifests(t, dir, "VERSION="+c.version, "IMAGE="+c.image)
			require.NoError(t, err, out)

			sums, err := os.ReadFile(filepath.Join(dir, "dist", "SHA256SUMS"))
			require.NoError(t, err)
			assert.Regexp(t, `^\w{64}  `+c.chart+`\n\w{64}  install.yaml\n$`, string(sums))
			install, err := os.ReadFile(filepath.Join(dir, "dist", "install.yaml"))
			require.NoError(t, err)
			chart, err := helm(t, "", "template", filepath.Join(dir, "dist", c.chart), "--set=nodeTracker.enabled=true")
			require.NoError(t, err)
			for _, text := range []string{string(install), chart} {
				var images []string
				for line := range strings.Lines(text) {
					if _, image, found := strings.Cut(line, " image: "); found {
						images = append(images, strings.Trim(image, "\"\n"))
					}
				}
				assert.Equal(t, []string{c.want, c.want}, images, "those of the operator and the node tracker")
			}
		})
	}
}

func TestBadInputLeavesTheLastReleaseAlone(t *testing.T) {
	for variables, want := range map[string]string{
		"IMAGE=team/Holdfast":      "is not an image's name",
		"IMAGE=https://a/holdfast": "is not an image's name",
		"IMAGE=holdfast:":          "is not an image's name",
		"IMAGE=holdfast@sha256:0":  "is not an image's name",
		"VERSION=v1.2.3+build":     "'holdfast:v1.2.3+build' is not an image's name",
		"VERSION=release/1":        "must be letters, digits",
		"PARTS=chart":              "none of binaries, images and manifests",
		"PARTS=images IMAGE=a@sha256:" + strings.Repeat("0", 64): "cannot be built with a given digest",
	} {
		dir := t.TempDir()
		last := filepath.Join(dir, "dist", "last")
		require.NoError(t, os.MkdirAll(last, 0o700))
		out, err := makeManifests(t, dir, strings.Fields(variables)...)
		assert.Error(t, err, variables)
		assert.Contains(t, out, want, variables)
		assert.DirExists(t, last, variables)
	}
}

func TestChartRefusesAKubernetesThatIsTooOld(t *testing.T) {
	_, err := template(t, "", "--kube-version=1.29.9")
	require.ErrorContains(t, err, "requires kubeVersion")
	_, err = template(t, "", "--kube-version=1.30.0-eks-1")
	assert.NoError(t, err)
}
