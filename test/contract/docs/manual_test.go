//go:build configtools

package docs

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/test/rig/manual"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

const commandAdvice = `Every command in a sh block is run as written, and must succeed. If the page is right, do one of these in test/contract/docs:
- It needs an object, a file or a value for a placeholder: supply that in the page's script, in scripts_test.go.
- It needs a real kubelet: run it in test/e2e, and take its text from manual.Command.
- It needs another harmless program: add that to tools, in shell_test.go.
- No test can run it: add it to unrunnable, in elsewhere_test.go, with the reason.`

// TestManual follows the pages as a reader would, in one shell and one cluster. It fails for a fenced
// block that is neither run here nor accounted for in elsewhere_test.go.
func TestManual(t *testing.T) {
	pending := map[string][]manual.Sample{}
	for name, text := range manual.Pages(t) {
		samples, err := manual.Parse(name, text)
		require.NoError(t, err)
		pending[name] = samples
	}
	dropThoseRunElsewhere(t, pending)
	for name := range scripts {
		require.Contains(t, pending, name, "a script has no page")
	}

	w := newWorld(t)
	follow := func(t *testing.T, name string) {
		p := &page{T: t, world: w, name: name, pending: pending[name]}
		if script := scripts[name]; script != nil {
			script(p)
		}
		p.runTheRest()
	}
	// The README installs, and the guides sort before the reference pages that use their objects. The last
	// pages use what all the others have made, and then stop and uninstall.
	const first = "README.md"
	last := []string{"docs/reference/cli.md", "docs/guides/troubleshooting.md", "docs/guides/install.md"}
	middle := slices.DeleteFunc(slices.Sorted(maps.Keys(pending)), func(name string) bool { return name == first || slices.Contains(last, name) })
	follow(t, first)
	for _, name := range append(middle, last...) {
		t.Run(strings.TrimPrefix(name, "docs/"), func(t *testing.T) { follow(t, name) })
	}
}

// page tracks which samples of one page have not run yet. Its methods take a part of a sample's text, and
// use the first pending match. Those that run a command first run the ones before it in its block.
type page struct {
	*testing.T
	*world

	name     string
	pending  []manual.Sample
	standIns []string
}

// standIn replaces a placeholder, or an address that is not ours, in the page's later commands.
func (p *page) standIn(written, used string) { p.standIns = append(p.standIns, written, used) }

func (p *page) find(part string) manual.Sample {
	p.Helper()
	i := slices.IndexFunc(p.pending, func(s manual.Sample) bool { return strings.Contains(s.Text, part) })
	require.NotEqual(p, -1, i, "%s has no sample left with %q in it: bring its script in test/contract/docs/scripts_test.go up to date", p.name, part)
	return p.pending[i]
}

// take hands a sample over to the script, which must check it.
func (p *page) take(part string) manual.Sample {
	p.Helper()
	taken := p.find(part)
	p.pending = slices.DeleteFunc(p.pending, func(s manual.Sample) bool { return s == taken })
	return taken
}

// runChosen runs commands, and checks other samples, in order.
func (p *page) runChosen(chosen func(manual.Sample) bool) {
	p.Helper()
	for i := slices.IndexFunc(p.pending, chosen); i >= 0; i = slices.IndexFunc(p.pending, chosen) {
		s := p.pending[i]
		p.pending = slices.Delete(p.pending, i, i+1)
		if s.Language == manual.Shell {
			p.execute(s)
		} else {
			p.check(s)
		}
	}
}

func (p *page) runTheRest() { p.runChosen(func(manual.Sample) bool { return true }) }

// reach runs only the commands before the named one.
func (p *page) reach(part string) {
	p.Helper()
	goal := p.find(part)
	before := slices.Clone(p.pending[:slices.Index(p.pending, goal)])
	p.runChosen(func(s manual.Sample) bool { return s.Block == goal.Block && slices.Contains(before, s) })
}

// runBlock runs all that is left of the named command's block.
func (p *page) runBlock(part string) {
	p.Helper()
	block := p.find(part).Block
	p.runChosen(func(s manual.Sample) bool { return s.Block == block })
}

// run returns what the command printed.
func (p *page) run(part string) string {
	p.Helper()
	p.reach(part)
	return p.execute(p.take(part))
}

// runUntil repeats a command until it succeeds and prints the pattern.
func (p *page) runUntil(part, pattern string) {
	p.Helper()
	p.reach(part)
	s := p.take(part)
	p.Log(s)
	p.await(p.typed(s), pattern)
}

// start leaves a command running.
func (p *page) start(part string) *process.Process {
	p.Helper()
	p.reach(part)
	s := p.take(part)
	p.Log(s)
	return p.background(p.typed(s))
}

func (p *page) execute(s manual.Sample) string {
	p.Helper()
	p.Log(s)
	out, err := p.shell.run(p.Context(), p.typed(s))
	require.NoError(p, err, "%s\n%s\n%s", s, out, commandAdvice)
	return out
}

func (p *page) typed(s manual.Sample) string {
	return strings.NewReplacer(p.standIns...).Replace(s.Text)
}
