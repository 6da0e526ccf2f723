package release

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const root = "../../.."

var record = flag.String("record", "", "write the surface of this `commit` to a new file in testdata")

func TestNothingReleasedIsGoneOrChanged(t *testing.T) {
	t.Parallel()
	if *record != "" {
		recordRelease(t, *record)
	}
	today, err := Extract(t.Context(), root, cachedBin(t))
	require.NoError(t, err)

	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files, "no release is on record")
	for _, file := range files {
		released, err := Read(file)
		require.NoError(t, err)
		require.NotEmpty(t, released, file)
		for _, problem := range today.Breaks(released) {
			t.Errorf("%s: %s", file, problem)
		}
	}
}

func recordRelease(t *testing.T, commit string) {
	require.Regexp(t, `^[0-9a-f]{7,40}$`, commit, "-record takes a commit's hash, since a branch or tag can move")
	file := filepath.Join("testdata", commit+".txt")
	require.NoFileExists(t, file, "that release is on record already")
	checkout := t.TempDir()
	out, err := exec.CommandContext(t.Context(), root+"/test/rig/cluster/release.sh", checkout, commit).CombinedOutput()
	require.NoError(t, err, "%s", out)
	released, err := Extract(t.Context(), checkout, t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, []byte(released.String()), 0o600))
}

// cachedBin returns a folder that outlasts the test, so that an unchanged program is not linked again.
func cachedBin(t *testing.T) string {
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	checkout, err := filepath.Abs(root)
	require.NoError(t, err)
	sum := sha256.Sum256([]byte(checkout))
	return filepath.Join(cache, "holdfast", fmt.Sprintf("contract-%x", sum[:6]))
}
