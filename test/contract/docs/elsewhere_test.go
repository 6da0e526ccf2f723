//go:build configtools

package docs

import (
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/test/rig/manual"
)

// unrunnable gives, by how it starts, each command that no test runs, and why.
var unrunnable = map[string]string{
	"make image":                           "It needs Docker or Podman. `make e2e` builds the same Dockerfile with buildah.",
	"make dist":                            "It compiles for minutes. `make e2e` and the README's script run all of it but the binaries' archives.",
	"make bench":                           "It takes minutes of a quiet machine, and rewrites a page.",
	"sudo systemctl":                       "It needs systemd, as in `make e2e-vm`. The page's script runs the unit's ExecStart.",
	"holdfast-provider-ec2":                "It needs AWS. `make test-ec2` runs the program against moto.",
	"kubectl apply -k config/cert-manager": "It needs cert-manager. `make e2e` checks that the overlay's parts name each other.",
}

// spelledOtherwise gives the whole of each command that CI runs in other words, and those words.
var spelledOtherwise = map[string]struct{ file, words string }{
	"helm uninstall holdfast -n holdfast-system": {"test/e2e/chart_test.go", `s.helm("uninstall", operatorName)`},
	"make e2e-down":                                        {"test/e2e/run.sh", `"$cluster" down`},
	"sudo test/rig/cluster/install.sh":                     {".ci/run", "test/rig/cluster/install.sh"},
	"sudo test/rig/cluster/image.sh workload workload.tar": {"test/e2e/run.sh", `"$cluster" load workload`},
}

// dropThoseRunElsewhere leaves the samples that TestManual has to run. An exemption that matches no command fails the test.
func dropThoseRunElsewhere(t *testing.T, pending map[string][]manual.Sample) {
	drop := func(why string, fits func(manual.Sample) bool) (found bool) {
		for page, samples := range pending {
			pending[page] = slices.DeleteFunc(samples, func(s manual.Sample) bool {
				if s.Language != manual.Shell || !fits(s) {
					return false
				}
				t.Logf("%s: %s", s, why)
				found = true
				return true
			})
		}
		return found
	}
	const stale = "no page has the command %q any more: correct or remove it in %s"
	for start, reason := range unrunnable {
		assert.True(t, drop("NOT RUN. "+reason, func(s manual.Sample) bool { return strings.HasPrefix(s.Text, start) }), stale, start, "unrunnable")
	}
	for command, at := range spelledOtherwise {
		assert.True(t, strings.Contains(read(t, at.file), at.words), "%s no longer runs %q", at.file, command) //nolint:testifylint // Contains would print the file.
		assert.True(t, drop("run by "+at.file, func(s manual.Sample) bool { return s.Text == command }), stale, command, "spelledOtherwise")
	}
	sources := testSources(t)
	for file, code := range sources {
		for _, call := range regexp.MustCompile(`manual\.Command\([\w.]+, "([^"]+)", "([^"]+)"\)`).FindAllStringSubmatch(code, -1) {
			assert.True(t, drop("run by "+file, func(s manual.Sample) bool { return s.Page == call[1] && strings.HasPrefix(s.Text, call[2]) }), stale, call[2], file)
		}
	}
	drop("a step of .ci/run", func(s manual.Sample) bool { return isCIStep(t, s, sources) })
}

// isCIStep reports whether a command makes a target that CI does. Its variables may differ, but must have an effect.
func isCIStep(t *testing.T, s manual.Sample, sources map[string]string) bool {
	command := regexp.MustCompile(`^make ([\w-]+)((?: \w+=\S+)*)$`).FindStringSubmatch(s.Text)
	if command == nil || !slices.Contains(ciTargets(t), command[1]) {
		return false
	}
	readers := read(t, "Makefile") + read(t, "test/e2e/run.sh") + read(t, "test/chaos/run.sh") + read(t, "test/rig/cluster/env.sh")
	values := map[string]string{}
	for _, setting := range strings.Fields(command[2]) {
		name, value, _ := strings.Cut(setting, "=")
		assert.True(t, regexp.MustCompile(`\$[({](value )?`+name+`\b`).MatchString(readers), "%s\nnothing reads %s", s, name)
		values[name] = value
	}
	run, err := regexp.Compile(values["RUN"])
	require.NoError(t, err, "%s", s)
	folder := strings.TrimPrefix(strings.TrimSuffix(values["PKG"], "..."), "./")
	assert.True(t, slices.ContainsFunc(slices.Collect(maps.Keys(sources)), func(file string) bool {
		return strings.HasPrefix(file, folder) && slices.ContainsFunc(testFunction.FindAllStringSubmatch(sources[file], -1), func(name []string) bool { return run.MatchString(name[1]) })
	}), "%s\nPKG and RUN select no test", s)
	return true
}

// ciTargets lists what CI makes in full. A step with a variable or another flag may do less, so it does not count.
func ciTargets(t *testing.T) (targets []string) {
	step := regexp.MustCompile(`(?m)^step make(?: --jobs=\d+ --output-sync)?((?: \w[\w-]*)+)$`)
	for _, match := range step.FindAllStringSubmatch(read(t, ".ci/run"), -1) {
		targets = append(targets, strings.Fields(match[1])...)
	}
	return targets
}

var testFunction = regexp.MustCompile(`(?m)^func (Test\w+)`)

// testSources maps the path of every Go test to its text.
func testSources(t *testing.T) map[string]string {
	sources := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			sources[path] = read(t, path)
		}
		return err
	}))
	return sources
}
