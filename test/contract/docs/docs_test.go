// Package docs checks the README and docs/ against the product. The links, paths, flags and metrics
// in their text are checked by `make test`. Their fenced blocks are run by TestManual, in `make test-config`.
package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/cli"
	"github.com/holdfast-operator/holdfast/test/rig/manual"
)

const root = "../../.."

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(root, path))
	require.NoError(t, err)
	return string(data)
}

// each calls check with the first group of every match in every page, of which there must be some.
func each(t *testing.T, pattern string, check func(page, match string)) {
	t.Helper()
	found := 0
	for page, text := range manual.Pages(t) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			check(page, match[1])
			found++
		}
	}
	require.NotZero(t, found)
}

func TestLinksLeadSomewhere(t *testing.T) {
	each(t, `\]\(([\w./#-]+)\)`, func(page, link string) {
		file, anchor, _ := strings.Cut(link, "#")
		target := page
		if file != "" {
			target = filepath.Join(filepath.Dir(page), file)
		}
		if _, err := os.Stat(filepath.Join(root, target)); !assert.NoError(t, err, page) || anchor == "" {
			return
		}
		var anchors []string
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(read(t, target), -1) {
			anchors = append(anchors, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
		}
		assert.Contains(t, anchors, anchor, "%s links to %s", page, link)
	})
	for page := range manual.Pages(t) {
		assert.True(t, page == "README.md" || strings.Contains(read(t, "README.md"), "("+page+")"), "the README does not list %s", page)
	}
}

func TestPathsAndMakeTargetsExist(t *testing.T) {
	each(t, "[ `=](?:\\./)?((?:config|internal|cmd|bus|watchers|test)/[\\w/.-]*\\w)", func(page, path string) {
		_, err := os.Stat(filepath.Join(root, path))
		assert.NoError(t, err, page)
	})
	each(t, "(?m)(?:^|`)make ([a-z0-9-]+)", func(page, target string) {
		assert.Regexp(t, "(?m)^"+target+":", read(t, "Makefile"), "%s: make %s", page, target)
	})
}

func TestCommandLinesParse(t *testing.T) {
	each(t, "(?m)(?:^|`|^\\$ |bin/)holdfast ((?:status|why|release|extend|rollout|doctor|machine|signal|state|config|version|uninstall|run)\\b[^`#|>&;\\n]*)", func(page, line string) {
		command, rest, err := cli.New("holdfast").Find(strings.Fields(strings.NewReplacer("[", "", "]", "", `\`, "").Replace(line)))
		if assert.NoError(t, err, "%s: holdfast %s", page, line) && assert.True(t, command.HasParent(), "%s: holdfast %s", page, line) {
			command.InitDefaultHelpFlag()
			// A value may be a placeholder, so only the flags' names are checked.
			for _, word := range rest {
				if name, isFlag := strings.CutPrefix(word, "--"); isFlag {
					name, _, _ = strings.Cut(name, "=")
					assert.NotNil(t, command.Flag(name), "%s: holdfast %s has no --%s", page, command.Name(), name)
				}
			}
		}
	})
}

func TestTheMetricsInTheCodeAreThoseInTheDocs(t *testing.T) {
	name := regexp.MustCompile(`holdfast_[a-z_]+[a-z]`)
	inCode := map[string]bool{}
	for _, folder := range []string{"bus", "watchers", "internal"} {
		require.NoError(t, fs.WalkDir(os.DirFS(root), folder, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				for _, metric := range name.FindAllString(read(t, path), -1) {
					inCode[strings.TrimSuffix(strings.TrimSuffix(metric, "_sum"), "_count")] = true
				}
			}
			return err
		}))
	}
	documented := read(t, "docs/reference/metrics.md")
	for metric := range inCode {
		assert.True(t, strings.Contains(documented, "`"+metric), "%s is not documented", metric) //nolint:testifylint // Contains would print the page.
	}
	each(t, "`("+name.String()+")[`{]", func(page, metric string) { assert.True(t, inCode[metric], "%s names %s", page, metric) })
}
