// Package api_test keeps the library's surface deliberate. What is in api.txt has to keep working in
// every later release.
package api_test

import (
	"flag"
	"go/ast"
	"go/doc"
	"go/format"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../../.."

var (
	update = flag.Bool("update", false, "rewrite api.txt")
	public = []string{"bus", "bus/bustest", "watchers"}
)

func TestThePublicAPIIsWhatIsOnRecord(t *testing.T) {
	var surface strings.Builder
	for _, dir := range public {
		surface.WriteString("package " + dir + "\n")
		for _, declaration := range declarations(t, dir) {
			surface.WriteString(declaration + "\n")
		}
		surface.WriteString("\n")
	}
	if *update {
		require.NoError(t, os.WriteFile("api.txt", []byte(surface.String()), 0o600))
	}
	recorded, err := os.ReadFile("api.txt")
	require.NoError(t, err)
	assert.Equal(t, string(recorded), surface.String(), "record an addition with `go test ./test/contract/api -update`; anything else breaks users")
}

func TestThePublicAPINamesNoInternalType(t *testing.T) {
	internal, err := os.ReadDir(filepath.Join(root, "internal"))
	require.NoError(t, err)
	for _, dir := range public {
		surface := strings.Join(declarations(t, dir), "\n")
		for _, entry := range internal {
			assert.NotRegexp(t, `\b`+entry.Name()+`\.[A-Z]`, surface)
		}
	}
}

func TestNoOtherPackageOfTheProductCanBeImported(t *testing.T) {
	found := map[string]bool{}
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{"cmd", "internal", "test", ".git"}, path) {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			found[filepath.Dir(path)] = true
		}
		return err
	}))
	assert.Equal(t, map[string]bool{"bus": true, "bus/bustest": true, "watchers": true}, found)
}

var padding = regexp.MustCompile(`(?m)^\s*(//.*)?\n| {2,}`)

// declarations returns what a package exports, without comments or bodies, in the order of go doc.
func declarations(t *testing.T, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(root, dir, "*.go"))
	require.NoError(t, err)
	positions := token.NewFileSet()
	var files []*ast.File
	for _, path := range paths {
		file, err := parser.ParseFile(positions, path, nil, 0)
		require.NoError(t, err)
		files = append(files, file)
	}
	exported, err := doc.NewFromFiles(positions, files, dir)
	require.NoError(t, err)

	var texts []string
	add := func(node ast.Node) {
		var text strings.Builder
		require.NoError(t, format.Node(&text, positions, node))
		texts = append(texts, padding.ReplaceAllStringFunc(text.String(), func(match string) string {
			if strings.HasSuffix(match, "\n") {
				return ""
			}
			return " "
		}))
	}
	addAll := func(values []*doc.Value, funcs []*doc.Func) {
		for _, value := range values {
			add(value.Decl)
		}
		for _, f := range funcs {
			add(f.Decl)
		}
	}
	addAll(slices.Concat(exported.Consts, exported.Vars), exported.Funcs)
	for _, named := range exported.Types {
		add(named.Decl)
		addAll(slices.Concat(named.Consts, named.Vars), slices.Concat(named.Funcs, named.Methods))
	}
	return texts
}
