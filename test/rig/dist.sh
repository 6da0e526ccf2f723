#!/usr/bin/env bash
# Replaces dist/, in the current folder, with a release for each OS/ARCH. VERSION and IMAGE name it, and PARTS
# may list only some of binaries, images and manifests.
set -euo pipefail

CHECKOUT=$(cd "$(dirname "$0")/../.." && pwd)
DIST=$PWD/dist
(($#)) || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
PLATFORMS=("$@")
read -ra parts <<<"${PARTS:-binaries images manifests}"

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

needs() {
  command -v "$1" >/dev/null || die "the $2 need $1: install it, or leave them out of PARTS=\"${parts[*]}\""
}

# Sets REPOSITORY, TAG and DIGEST, and gives IMAGE the version as its tag if it has neither.
parse_image() {
  local host='[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?(:[0-9]+)?' word='[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*'
  local tag='[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}'
  IMAGE=${IMAGE:-holdfast}
  [[ ${IMAGE##*/} == *[:@]* ]] || IMAGE+=:$VERSION
  [[ $IMAGE =~ ^($host/)?$word(/$word)*(:$tag|(:$tag)?@sha256:[0-9a-f]{64})$ ]] ||
    die "'$IMAGE' is not an image's name: write IMAGE like registry.example/team/holdfast:1.0, with the path in lower case"
  REPOSITORY=${IMAGE%@*} TAG='' DIGEST=''
  [[ $IMAGE != *@* ]] || DIGEST=${IMAGE#*@}
  [[ ${REPOSITORY##*/} != *:* ]] || TAG=${REPOSITORY##*:} REPOSITORY=${REPOSITORY%:*}
}

# Compiling takes minutes, so whatever would stop a later part is reported first.
check() {
  [[ ${VERSION:-} =~ ^[a-zA-Z0-9][a-zA-Z0-9_.+-]*$ ]] || die "VERSION='${VERSION:-}' must be letters, digits and _.+- such as v1.2.3"
  local platform part
  for platform in "${PLATFORMS[@]}"; do
    [[ $platform =~ ^[a-z0-9]+/[a-z0-9]+$ ]] || die "'$platform' is not a platform: write it like linux/amd64"
  done
  for part in "${parts[@]}"; do
    case $part in
    binaries) ;;
    images)
      parse_image
      [[ -z $DIGEST ]] || die "an image cannot be built with a given digest: name a tag, or use PARTS=manifests"
      [[ ${PLATFORMS[*]} != *linux/* ]] || { needs buildah images && needs busybox images; }
      ;;
    manifests) parse_image && needs kubectl manifests && needs helm manifests ;;
    *) die "PARTS has '$part', which is none of binaries, images and manifests" ;;
    esac
  done
}

# Every command for Linux, and the command line alone for the rest.
binaries() {
  local platform os name commands
  for platform in "${PLATFORMS[@]}"; do
    os=${platform%/*}
    name=holdfast_${VERSION}_${os}_${platform#*/}
    commands=./cmd/holdfast
    [[ $os != linux ]] || commands=./cmd/...
    echo "$name"
    CGO_ENABLED=0 GOOS=$os GOARCH=${platform#*/} go -C "$CHECKOUT" build -trimpath -o "$WORK/$name/" \
      -ldflags="-s -w -X github.com/holdfast-operator/holdfast/internal/version.stamped=$VERSION" "$commands"
    [[ $os != linux ]] || cp "$CHECKOUT"/config/agent/* "$WORK/$name/"
    tar -C "$WORK" -czf "$DIST/$name.tar.gz" "$name"
  done
}

images() {
  local platform name
  for platform in "${PLATFORMS[@]}"; do
    [[ $platform == linux/* ]] || continue
    name=holdfast-image_${VERSION}_linux_${platform#*/}.tar
    echo "$name"
    "$CHECKOUT/test/rig/cluster/image.sh" holdfast "$DIST/$name" "$IMAGE" "$VERSION" "${platform#*/}"
  done
}

manifests() {
  cp -R "$CHECKOUT/config" "$WORK/"
  cat >"$WORK/kustomization.yaml" <<YAML
resources: [config/node-tracker]
images: [{name: holdfast, newName: "$REPOSITORY", newTag: "$TAG", digest: "$DIGEST"}]
YAML
  echo install.yaml
  kubectl kustomize "$WORK" >"$DIST/install.yaml"

  # `helm package` takes no values.
  sed "/^image:/,/^[a-z]/ {
    s|repository: .*|repository: \"$REPOSITORY\"|
    s|tag: .*|tag: \"${TAG:-$VERSION}\"|
    s|digest: .*|digest: \"$DIGEST\"|
  }" "$CHECKOUT/config/chart/values.yaml" >"$WORK/config/chart/values.yaml"
  local flags=(--app-version "$VERSION" --destination "$DIST")
  # A chart's version must be semantic, so any other leaves that of Chart.yaml.
  [[ ! $VERSION =~ ^v?[0-9]+\.[0-9]+\.[0-9]+([+-].*)?$ ]] || flags+=(--version "${VERSION#v}")
  helm package "$WORK/config/chart" "${flags[@]}"
}

check
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
rm -rf "$DIST"
mkdir "$DIST"
for part in "${parts[@]}"; do "$part"; done
cd "$DIST"
sha256sum -- * >"$WORK/SHA256SUMS"
mv "$WORK/SHA256SUMS" .
