// Package api_test keeps additions to the library deliberate. api.txt lists what it exports today, and
// test/contract/release what it has exported in a release.
package api_test

import (
	"flag"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/test/contract/release"
)

const root = "../../.."

var update = flag.Bool("update", false, "rewrite api.txt, unless that would drop or change a released line")

func TestThePublicAPIIsWhatIsOnRecord(t *testing.T) {
	t.Parallel()
	today, err := release.GoAPI(t.Context(), root)
	require.NoError(t, err)
	files, err := filepath.Glob("../release/testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files, "no release is on record")
	for _, file := range files {
		released, err := release.Read(file)
		require.NoError(t, err)
		maps.DeleteFunc(released, func(item, _ string) bool { return !strings.HasPrefix(item, "go ") })
		require.Empty(t, today.Breaks(released), "this breaks users of %s, so -update will not record it", filepath.Base(file))
	}
	for item, value := range today {
		assert.NotContains(t, value, "internal/", "%s names a type that users cannot import", item)
	}

	if *update {
		require.NoError(t, os.WriteFile("api.txt", []byte(today.String()), 0o600))
	}
	recorded, err := os.ReadFile("api.txt")
	require.NoError(t, err)
	assert.Equal(t, string(recorded), today.String(), "if this is meant, record it with `go test ./test/contract/api -update`")
}

func TestNoOtherPackageOfTheProductCanBeImported(t *testing.T) {
	t.Parallel()
	found := map[string]bool{}
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == "internal" || slices.Contains([]string{"test", ".git"}, path)) {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, path), nil, parser.PackageClauseOnly)
			require.NoError(t, err)
			if file.Name.Name != "main" {
				found[filepath.Dir(path)] = true
			}
		}
		return err
	}))
	assert.ElementsMatch(t, release.Public, slices.Collect(maps.Keys(found)))
}
