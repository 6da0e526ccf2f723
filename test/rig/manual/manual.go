// Package manual reads the fenced blocks of the README and docs/, so that tests can run what the pages say.
package manual

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/test/rig/binaries"
)

// Shell is the Language of a command.
const Shell = "sh"

// Sample is one command of a shell block, or the whole of any other block.
type Sample struct {
	Page string
	// Line is where the sample starts, and Block where its fence does.
	Line, Block int
	Language    string
	// Text of a command has no comment, and its continued lines are joined.
	Text string
}

func (s Sample) String() string {
	first, _, _ := strings.Cut(s.Text, "\n")
	return fmt.Sprintf("%s:%d: %s", s.Page, s.Line, first)
}

// Pages maps the path of each page, from the top of the checkout, to its text.
func Pages(t testing.TB) map[string]string {
	t.Helper()
	root, err := binaries.Root(t.Context())
	require.NoError(t, err)
	checkout := os.DirFS(root)
	paths, err := fs.Glob(checkout, "docs/*/*.md")
	require.NoError(t, err)
	pages := map[string]string{}
	for _, path := range append(paths, "README.md") {
		text, err := fs.ReadFile(checkout, path)
		require.NoError(t, err)
		pages[path] = string(text)
	}
	return pages
}

// Command returns the page's one command that starts with start. TestManual, in test/contract/docs, finds the
// calls whose arguments are literals, and leaves those commands to their callers to run.
func Command(t testing.TB, page, start string) string {
	t.Helper()
	samples, err := Parse(page, Pages(t)[page])
	require.NoError(t, err)
	samples = slices.DeleteFunc(samples, func(s Sample) bool { return s.Language != Shell || !strings.HasPrefix(s.Text, start) })
	require.Len(t, samples, 1, "%s must have one command that starts with %q", page, start)
	return samples[0].Text
}

var (
	fence   = regexp.MustCompile("^( *)(```+|~~~+) *(\\S*)")
	heredoc = regexp.MustCompile(`[^<]<<-? *['"]?(\w+)`)
	// token is a piece of a command line inside which neither a comment nor another command starts.
	token = regexp.MustCompile(`(?s)'[^']*'|"(?:\\.|[^"\\])*"|\([^)]*\)|\\.| +#.*| && |.`)
)

// Parse returns a page's samples in order.
func Parse(page, text string) ([]Sample, error) {
	var samples []Sample
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		opening := fence.FindStringSubmatch(lines[i])
		if opening == nil {
			continue
		}
		length := slices.IndexFunc(lines[i+1:], func(line string) bool { return strings.TrimSpace(line) == opening[2] })
		if length < 0 {
			return nil, fmt.Errorf("%s:%d: the block is never closed", page, i+1)
		}
		body := lines[i+1 : i+1+length]
		for j := range body {
			body[j] = strings.TrimPrefix(body[j], opening[1])
		}
		block := Sample{Page: page, Line: i + 2, Block: i + 1, Language: opening[3], Text: strings.Join(body, "\n") + "\n"}
		if block.Language == Shell {
			samples = append(samples, commands(block, body)...)
		} else {
			samples = append(samples, block)
		}
		i += length + 1
	}
	return samples, nil
}

func commands(block Sample, lines []string) (samples []Sample) {
	for i := 0; i < len(lines); i++ {
		command, line := block, strings.TrimSpace(lines[i])
		command.Line += i
		for strings.HasSuffix(line, `\`) && i+1 < len(lines) {
			i++
			line = strings.TrimSuffix(line, `\`) + strings.TrimSpace(lines[i])
		}
		texts := split(line)
		if end := heredoc.FindStringSubmatch(strings.Join(texts, " ")); end != nil {
			for lines[i] != end[1] && i+1 < len(lines) {
				i++
				line += "\n" + lines[i]
			}
			texts = []string{line}
		}
		for _, command.Text = range texts {
			samples = append(samples, command)
		}
	}
	return samples
}

// split drops a line's comment, and separates the commands that && joins.
func split(line string) []string {
	texts := []string{""}
	for _, piece := range token.FindAllString(" "+line, -1) {
		switch {
		case piece == " && ":
			texts = append(texts, "")
		case !strings.HasPrefix(strings.TrimSpace(piece), "#") || piece == "#":
			texts[len(texts)-1] += piece
		}
	}
	texts[0] = strings.TrimSpace(texts[0])
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}
