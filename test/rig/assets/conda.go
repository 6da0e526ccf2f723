package assets

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
)

const condaEtcdVersion = "3.4.16"

func findConda() (client string, ok bool) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

// condaForge installs with a conda client. The programs name no absolute path
// inside their environment, so it can be renamed afterwards.
func condaForge(client, version string) source {
	return source{
		name: "conda-forge-kubernetes-" + version + "-etcd-" + condaEtcdVersion,
		install: func(ctx context.Context, prefix string, progress io.Writer) error {
			cmd := exec.CommandContext(ctx, client, "create", "--yes", "--prefix", prefix,
				"--override-channels", "--channel", "conda-forge",
				"kubernetes-server=="+version, "kubernetes-client=="+version, "etcd=="+condaEtcdVersion)
			cmd.Stdout, cmd.Stderr = progress, progress
			if err := cmd.Run(); err != nil {
				return fmt.Errorf("install from conda-forge with %s: %w (HOLDFAST_ASSETS_SOURCE=official uses the projects' own downloads instead)",
					filepath.Base(client), err)
			}
			return nil
		},
	}
}
