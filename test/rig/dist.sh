#!/usr/bin/env bash
# Builds an archive for each OS/ARCH: every command for Linux, and the command line alone for the rest.
set -euo pipefail
cd "$(dirname "$0")/../.."

(($#)) || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
rm -rf dist
for platform; do
  os=${platform%/*}
  name=holdfast_${VERSION:?}_${os}_${platform#*/}
  commands=./cmd/holdfast
  [[ $os != linux ]] || commands=./cmd/...
  echo "$name"
  CGO_ENABLED=0 GOOS=$os GOARCH=${platform#*/} go build -trimpath -o "dist/$name/" \
    -ldflags="-s -w -X github.com/holdfast-operator/holdfast/internal/version.stamped=$VERSION" "$commands"
  [[ $os != linux ]] || cp config/agent/* "dist/$name/"
  tar -C dist -czf "dist/$name.tar.gz" "$name"
  rm -r "dist/$name"
done
cd dist
sha256sum -- *.tar.gz >SHA256SUMS
