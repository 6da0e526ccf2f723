package assets

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

const (
	kubernetesReleases  = "https://dl.k8s.io/release"
	etcdReleases        = "https://github.com/etcd-io/etcd/releases/download"
	officialEtcdVersion = "3.6.5"
)

// official installs from the release sites of Kubernetes and etcd.
func official(kubernetesURL, etcdURL, version string) source {
	return source{
		name: "official-kubernetes-" + version + "-etcd-" + officialEtcdVersion,
		install: func(ctx context.Context, prefix string, progress io.Writer) error {
			bin := filepath.Join(prefix, "bin")
			if err := os.MkdirAll(bin, 0o755); err != nil {
				return err
			}
			for _, name := range kubernetesPrograms {
				url := fmt.Sprintf("%s/v%s/bin/linux/%s/%s", kubernetesURL, version, runtime.GOARCH, name)
				if err := download(ctx, url, url+".sha256", filepath.Join(bin, name), progress); err != nil {
					return err
				}
			}

			release := etcdURL + "/v" + officialEtcdVersion
			folder := fmt.Sprintf("etcd-v%s-linux-%s", officialEtcdVersion, runtime.GOARCH)
			archive := filepath.Join(prefix, "etcd.tar.gz")
			if err := download(ctx, release+"/"+folder+".tar.gz", release+"/SHA256SUMS", archive, progress); err != nil {
				return err
			}
			if err := extract(archive, folder+"/etcd", filepath.Join(bin, "etcd")); err != nil {
				return fmt.Errorf("unpack %s.tar.gz: %w", folder, err)
			}
			return os.Remove(archive)
		},
	}
}

// extract writes one member of a .tar.gz file to dest.
func extract(archive, member, dest string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	for entries := tar.NewReader(unzipped); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("it has no file %s", member)
		}
		if err != nil {
			return err
		}
		if header.Name == member && header.Typeflag == tar.TypeReg {
			return writeExecutable(dest, entries)
		}
	}
}
