//go:build configtools

package docs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

const patience, tick = 90 * time.Second, 200 * time.Millisecond

// tools are all that is on the shell's PATH, beside kubectl and our own commands.
var tools = []string{"base64", "cat", "chmod", "curl", "grep", "gunzip", "gzip", "helm", "install", "ln", "mkdir", "nohup", "openssl", "sed", "sha256sum"}

// prelude carries variables from one command to the next. It runs go in the checkout, where its
// cache is warm, and turns sudo into a prefix for absolute paths.
const prelude = `set -aeo pipefail
source "$HOME/variables"
trap 'export -p >"$HOME/variables"' EXIT
go() { HOME=$OUTER_HOME PATH=$OUTER_PATH command go -C "$CHECKOUT" "$@"; }
sudo() { [[ $1 == install ]] || { echo "only install can be run under sudo" >&2; return 1; }; "${@/#\//$HOME/root/}"; }
`

// shell runs commands in a home folder of its own, from a folder that has a copy of config/ and the example.
type shell struct {
	home, dir string
	env       []string
}

func newShell(t *testing.T) *shell {
	t.Helper()
	checkout, err := binaries.Root(t.Context())
	require.NoError(t, err)
	home := t.TempDir()
	s := &shell{home: home, dir: filepath.Join(home, "holdfast")}
	s.env = append(
		slices.DeleteFunc(os.Environ(), func(v string) bool { return !strings.HasPrefix(v, "GO") && !strings.HasPrefix(v, "XDG_CACHE_HOME=") }),
		"HOME="+home, "PATH="+home+"/tools:"+home+"/bin", "CGO_ENABLED=0",
		"CHECKOUT="+checkout, "OUTER_HOME="+os.Getenv("HOME"), "OUTER_PATH="+os.Getenv("PATH"),
	)
	require.NoError(t, errors.Join(
		os.CopyFS(filepath.Join(s.dir, "config"), os.DirFS(filepath.Join(checkout, "config"))),
		os.CopyFS(filepath.Join(s.dir, "docs/example"), os.DirFS(filepath.Join(checkout, "docs/example"))),
		os.Mkdir(filepath.Join(home, "tools"), 0o700),
		os.WriteFile(filepath.Join(home, "variables"), nil, 0o600),
	))
	for _, tool := range tools {
		program, err := exec.LookPath(tool)
		require.NoError(t, err)
		s.offer(t, program)
	}
	return s
}

// offer puts a program on the shell's PATH.
func (s *shell) offer(t *testing.T, program string) {
	t.Helper()
	require.NoError(t, os.Symlink(program, filepath.Join(s.home, "tools", filepath.Base(program))))
}

var (
	urlHost      = regexp.MustCompile(`\w+://[^\s/"']+`)
	loopbackHost = regexp.MustCompile(`://127(\.\d+){3}(:\d+)?$`)
)

func (s *shell) start(ctx context.Context, command string) (*process.Process, error) {
	for _, host := range urlHost.FindAllString(command, -1) {
		if !loopbackHost.MatchString(host) {
			return nil, fmt.Errorf("%s is not a server of this test, so it needs a stand-in", host)
		}
	}
	cmd := exec.CommandContext(ctx, "bash", "-c", prelude+command)
	cmd.Dir, cmd.Env = s.dir, s.env
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) } // It leads a group of its own.
	return process.Start(cmd)
}

// run returns both outputs.
func (s *shell) run(ctx context.Context, command string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	p, err := s.start(ctx, command)
	if err != nil {
		return "", err
	}
	err = p.Wait()
	return p.Logs(), errors.Join(err, ctx.Err())
}

func TestShellKeepsVariablesAndStaysInItsFolder(t *testing.T) {
	s := newShell(t)
	for _, command := range []string{`word=$(echo kept)`, `[[ $word == kept ]]`, `echo >file; sudo install -D file ` + s.home + `/file`} {
		out, err := s.run(t.Context(), command)
		require.NoError(t, err, out)
	}
	assert.FileExists(t, filepath.Join(s.home, "root", s.home, "file"))
	assert.NoFileExists(t, filepath.Join(s.home, "file"))
	for _, command := range []string{"false | cat", "false; true", "uname", "sudo cat file", "echo https://example.com/x"} {
		_, err := s.run(t.Context(), command)
		assert.Error(t, err, command)
	}
}
