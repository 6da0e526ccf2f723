package assets

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/holdfast-operator/holdfast/test/rig/filelock"
)

const motoVersion = "5.1.22"

// Moto returns the path of moto_server, an imitation of the AWS APIs. It is the one on PATH, or else
// one in the user's cache, installed on first use from conda-forge.
func Moto(ctx context.Context, progress io.Writer) (string, error) {
	if path, err := exec.LookPath("moto_server"); err == nil {
		return path, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a cache folder: %w", err)
	}
	prefix := filepath.Join(cache, "holdfast", "conda-forge-moto-"+motoVersion+"-"+runtime.GOARCH)
	release, err := filelock.Acquire(ctx, prefix+".lock", func() {
		_, _ = fmt.Fprintln(progress, "Waiting for another process that is fetching moto")
	})
	if err != nil {
		return "", err
	}
	defer release()

	// Python's scripts hold the path of their environment, so it cannot be renamed. A file marks it complete instead.
	server, complete := filepath.Join(prefix, "bin", "moto_server"), filepath.Join(prefix, ".complete")
	if _, err := os.Stat(complete); err == nil {
		if _, err := exec.LookPath(server); err == nil {
			return server, nil
		}
	}
	client, ok := findConda()
	if !ok {
		return "", errors.New("moto is missing: put moto_server on PATH (pip install 'moto[server]'), or micromamba, mamba or conda to have it fetched")
	}
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	_, _ = fmt.Fprintf(progress, "Fetching moto %s into %s (first run only)\n", motoVersion, prefix)
	cmd := exec.CommandContext(ctx, client, "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", "moto=="+motoVersion, "python=3.12", "flask", "flask-cors")
	cmd.Stdout, cmd.Stderr = progress, progress
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("install moto from conda-forge with %s: %w", filepath.Base(client), err)
	}
	if _, err := exec.LookPath(server); err != nil {
		return "", fmt.Errorf("conda-forge did not provide moto_server: %w", err)
	}
	return server, os.WriteFile(complete, nil, 0o644)
}
