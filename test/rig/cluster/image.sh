#!/usr/bin/env bash
# Builds an image with no registry and no daemon, and writes it as a Docker archive.
set -euo pipefail
source "$(dirname "$0")/env.sh"

usage() {
  cat >&2 <<TEXT
usage: image.sh IMAGE ARCHIVE     (after install.sh)
  holdfast   holdfast:dev, from the project's Dockerfile; NAME VERSION ARCH may follow ARCHIVE
  release    holdfast:$RELEASE, from that commit's Dockerfile, with only the operator and the tracker
  workload   holdfast-workload:dev, with busybox, tmux, sshd and ssh
  pause      holdfast-pause:dev, the first process of each pod
  sandbox    holdfast-sandbox:dev, the same for the guest, after test/rig/vm/install.sh
TEXT
  exit 2
}
[[ $# == 2 && $1 =~ ^(holdfast|release|workload|pause|sandbox)$ || $# == 5 && $1 == holdfast ]] || usage

ARCHIVE=$(readlink -m "$2")
WORK=$(mktemp -d)
ROOT=$WORK/rootfs
trap 'find "$WORK" -xdev -type d ! -writable -exec chmod u+w {} +; rm -rf --one-file-system "$WORK"' EXIT

# A store of its own keeps the machine's images untouched and lets builds run side by side.
buildah() { command buildah --root "$WORK/store" --runroot "$WORK/run" --storage-driver vfs "$@"; }

add_busybox() {
  mkdir -p "$ROOT"/{bin,etc}
  mkdir -m 1777 "$ROOT/tmp"
  cp /bin/busybox "$ROOT/bin/"
  local applet
  for applet in $(/bin/busybox --list); do
    [[ $applet == busybox ]] || ln -s busybox "$ROOT/bin/$applet"
  done
}

# add_program FILE [PATH_IN_IMAGE]: copy a program and the libraries that it loads.
add_program() {
  install -D "$1" "$ROOT${2:-$1}"
  ldd "$1" | grep -o '/[^ ]*' | xargs cp --dereference --parents --target-directory "$ROOT"
}

# commit NAME BUILDAH_CONFIG_FLAG...: turn the folder into an image.
commit() {
  local name=$1 container
  shift
  container=$(buildah from scratch)
  buildah copy --quiet "$container" "$ROOT" / >/dev/null
  buildah config "$@" "$container"
  buildah commit --quiet --rm --timestamp 0 "$container" "$name" >/dev/null
}

save() {
  rm -f "$ARCHIVE"
  buildah push --quiet "$1" "docker-archive:$ARCHIVE:$1"
}

pause() {
  add_busybox
  commit holdfast-pause:dev --env PATH=/bin \
    --entrypoint '["sh", "-c", "trap exit TERM INT; while :; do sleep 3600 & wait; done"]'
  save holdfast-pause:dev
}

# Like Kubernetes' own, it is a single process. Under AppArmor a sidecar is refused a look at any other.
sandbox() {
  install -D /usr/bin/catatonit "$ROOT/pause"
  commit holdfast-sandbox:dev --entrypoint '["/pause", "-P"]'
  save holdfast-sandbox:dev
}

workload() {
  add_busybox
  local program
  for program in tmux ssh ssh-keygen; do add_program /usr/bin/$program; done
  # Newer OpenSSH splits the server into several programs.
  for program in "$CLUSTER_TOOLS"/sshd/usr/{sbin/sshd,lib/openssh/sshd-*}; do
    [[ ! -e $program ]] || add_program "$program" "${program#"$CLUSTER_TOOLS"/sshd}"
  done
  # Tests mount Jupyter into this image. It brings its own libraries, except for those of glibc.
  local glibc
  glibc=$(dirname "$(ldd /usr/bin/ssh | grep -o '/[^ ]*/libc\.so\.6')")
  cp --dereference --parents "$glibc"/lib{dl,m,pthread,resolv,rt,util}.so.? "$ROOT"
  # tmux refuses to start without a UTF-8 locale and a description of the terminal.
  cp -r --parents /usr/lib/locale/C.[uU][tT][fF]* "$ROOT"
  cp -r "$(find /lib/terminfo /usr/share/terminfo -name xterm -printf '%H' -quit 2>/dev/null)" "$ROOT/etc/terminfo"
  # There is no "tty" group: an unprivileged sshd would fail to hand terminals to it.
  printf '%s\n' root:x:0:0::/:/bin/sh dev:x:1000:1000::/tmp:/bin/sh >"$ROOT/etc/passwd"
  printf '%s\n' root:x:0: dev:x:1000: >"$ROOT/etc/group"
  install "$HERE/start-sshd.sh" "$ROOT/bin/start-sshd"
  commit holdfast-workload:dev --user 1000:1000 --env PATH=/bin:/usr/bin:/usr/sbin --env LANG=C.UTF-8 --cmd 'sleep infinity'
  save holdfast-workload:dev
}

# build_dockerfile FOLDER NAME [VERSION ARCH]: build a checkout's own Dockerfile.
# The stand-in for the golang image is busybox with this machine's toolchain and caches mounted at
# their own paths. Those and GOFLAGS are part of the build cache's keys.
build_dockerfile() {
  cd "$1"
  go mod download
  local goroot modcache cache flags container arch=${4:-$(go env GOHOSTARCH)}
  { read -r goroot && read -r modcache && read -r cache && read -r flags; } < <(go env GOROOT GOMODCACHE GOCACHE GOFLAGS)
  mkdir -p "$cache"
  add_busybox
  cp --dereference --parents /etc/ssl/certs/ca-certificates.crt "$ROOT"
  commit go-stand-in --env "PATH=$goroot/bin:/bin" --env "GOMODCACHE=$modcache" --env "GOCACHE=$cache" \
    --env "GOFLAGS=$flags" --env GOPROXY=off --env GOTOOLCHAIN=local
  buildah build --quiet --isolation chroot --pull-never --timestamp 0 --build-arg GO_IMAGE=go-stand-in \
    --build-arg TARGETOS=linux --build-arg "TARGETARCH=$arch" --build-arg "VERSION=${3:-dev}" \
    --volume "$goroot:$goroot:ro" --volume "$modcache:$modcache" --volume "$cache:$cache" --tag "$2" . >/dev/null
  # With --platform, buildah 1.28 would look for a stand-in of that architecture too.
  if [[ $arch != "$(go env GOHOSTARCH)" ]]; then
    container=$(buildah from --pull-never "$2")
    buildah config --arch "$arch" "$container"
    buildah commit --quiet --rm --squash --timestamp 0 "$container" "$2" >/dev/null
  fi
  save "$2"
}

holdfast() { build_dockerfile "$HERE/../../.." "${1:-holdfast:dev}" "${@:2}"; }

# The Dockerfile always compiles in /src, so Go's cache is reused wherever the commit is unpacked.
release() {
  "$HERE/release.sh" "$WORK/release"
  find "$WORK/release/cmd" -mindepth 1 -maxdepth 1 ! -name holdfast ! -name holdfast-tracker -exec rm -r {} +
  build_dockerfile "$WORK/release" "holdfast:$RELEASE"
}

"$1" "${@:3}"
