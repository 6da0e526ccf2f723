// Package binaries builds the project's commands for tests to run.
//
// The go command cannot see that a test depends on a command built this way,
// so run such tests with -count=1.
package binaries

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/holdfast-operator/holdfast/test/rig/filelock"
)

var (
	mu    sync.Mutex
	built = map[string]string{}
)

// Root returns the top folder of the checkout.
func Root(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env GOMOD: %w", err)
	}
	goMod := strings.TrimSpace(string(out))
	if filepath.Base(goMod) != "go.mod" {
		return "", errors.New("run this from inside the holdfast checkout")
	}
	return filepath.Dir(goMod), nil
}

// Build builds ./cmd/NAME, once per process, and returns the executable. It
// stays in the user's cache, so an unchanged command is not linked again.
//
// If the caller was built with -race, so is holdfast. Other commands are static,
// as they are in the image.
func Build(ctx context.Context, name string) (string, error) {
	mu.Lock()
	defer mu.Unlock()
	if path, ok := built[name]; ok {
		return path, nil
	}
	path, err := build(ctx, name)
	if err != nil {
		return "", fmt.Errorf("build %s: %w", name, err)
	}
	built[name] = path
	return path, nil
}

func build(ctx context.Context, name string) (string, error) {
	root, err := Root(ctx)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	checkout := sha256.Sum256([]byte(root))
	dir, cgo, args := fmt.Sprintf("commands-%x", checkout[:6]), "0", []string{"build", "-buildvcs=false"}
	if name == "holdfast" && raceDetector {
		dir, cgo, args = dir+"-race", "1", append(args, "-race")
	}
	path := filepath.Join(cache, "holdfast", dir, name)
	release, err := filelock.Acquire(ctx, path+".lock", func() {})
	if err != nil {
		return "", err
	}
	defer release()

	output := path + ".build"
	cmd := exec.CommandContext(ctx, "go", append(args, "-o", output, "./cmd/"+name)...)
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED="+cgo)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w:\n%s", err, out)
	}

	// Another test process may start the command at any moment, so it is
	// replaced in one step.
	link := path + ".link"
	_ = os.Remove(link)
	if err := os.Link(output, link); err != nil {
		return "", err
	}
	defer func() { _ = os.Remove(link) }() // renaming a file onto itself leaves both names
	return path, os.Rename(link, path)
}
