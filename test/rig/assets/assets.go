// Package assets finds or fetches etcd, kube-apiserver,
// kube-controller-manager and kubectl, and moto, without root.
package assets

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/holdfast-operator/holdfast/test/rig/filelock"
)

// KubernetesVersion is the release that Ensure fetches.
const KubernetesVersion = "1.34.3"

var (
	exactVersion = regexp.MustCompile(`^\d+\.\d+\.\d+$`)

	kubernetesPrograms = []string{"kube-apiserver", "kube-controller-manager", "kubectl"}
	programs           = append([]string{"etcd"}, kubernetesPrograms...)
)

// A source installs the programs in prefix/bin.
type source struct {
	// name is its folder in the cache, and changes with the pinned versions.
	name    string
	install func(ctx context.Context, prefix string, progress io.Writer) error
}

// Ensure returns the folder that holds the four programs. That is
// KUBEBUILDER_ASSETS if set. Otherwise it is in the user's cache, filled on
// first use from conda-forge if micromamba, mamba or conda is on PATH, and from
// the projects' own downloads if not or if HOLDFAST_ASSETS_SOURCE=official.
// Concurrent calls, from any number of processes, fetch once.
func Ensure(ctx context.Context, progress io.Writer) (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		if names := missing(dir); len(names) > 0 {
			return "", fmt.Errorf("KUBEBUILDER_ASSETS=%s has no executable %s: add what is missing, or unset the variable to have everything fetched",
				dir, strings.Join(names, ", "))
		}
		return filepath.Abs(dir)
	}
	return EnsureVersion(ctx, KubernetesVersion, progress)
}

// EnsureVersion is like Ensure for the given release of Kubernetes, and ignores
// KUBEBUILDER_ASSETS.
func EnsureVersion(ctx context.Context, version string, progress io.Writer) (string, error) {
	if !exactVersion.MatchString(version) {
		return "", fmt.Errorf("%q is not a release of Kubernetes: write it like %s", version, KubernetesVersion)
	}
	if runtime.GOOS != "linux" {
		return "", fmt.Errorf("the test control plane runs on Linux only, not on %s", runtime.GOOS)
	}
	src, err := chooseSource(version)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a cache folder: %w", err)
	}
	return src.ensure(ctx, filepath.Join(cache, "holdfast"), progress)
}

func chooseSource(version string) (source, error) {
	switch choice := os.Getenv("HOLDFAST_ASSETS_SOURCE"); choice {
	case "":
		if client, ok := findConda(); ok {
			return condaForge(client, version), nil
		}
	case "official":
	default:
		return source{}, fmt.Errorf(`HOLDFAST_ASSETS_SOURCE=%q: leave it unset or use "official"`, choice)
	}
	return official(kubernetesReleases, etcdReleases, version), nil
}

func (s source) ensure(ctx context.Context, cache string, progress io.Writer) (string, error) {
	prefix := filepath.Join(cache, s.name+"-"+runtime.GOARCH)
	bin := filepath.Join(prefix, "bin")
	if len(missing(bin)) == 0 {
		return bin, nil
	}
	release, err := filelock.Acquire(ctx, prefix+".lock", func() {
		_, _ = fmt.Fprintln(progress, "Waiting for another process that is fetching the control plane")
	})
	if err != nil {
		return "", err
	}
	defer release()
	if len(missing(bin)) == 0 {
		return bin, nil
	}

	// Only a complete, verified install gets the final name.
	staging := prefix + ".partial"
	for _, leftover := range []string{staging, prefix} {
		if err := os.RemoveAll(leftover); err != nil {
			return "", err
		}
	}
	defer func() { _ = os.RemoveAll(staging) }()
	_, _ = fmt.Fprintf(progress, "Fetching Kubernetes and etcd into %s (first run only)\n", prefix)
	if err := s.install(ctx, staging, progress); err != nil {
		return "", err
	}
	if names := missing(filepath.Join(staging, "bin")); len(names) > 0 {
		return "", fmt.Errorf("%s did not provide %s", s.name, strings.Join(names, ", "))
	}
	if err := os.Rename(staging, prefix); err != nil {
		return "", err
	}
	_, _ = fmt.Fprintf(progress, "Installed in %s\n", bin)
	return bin, nil
}

func missing(dir string) []string {
	var names []string
	for _, name := range programs {
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
			names = append(names, name)
		}
	}
	return names
}
