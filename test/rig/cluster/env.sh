# shellcheck shell=bash
# Settings and helpers that the scripts in this folder source.

HERE=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
# One folder per cluster: any number can run at once.
CLUSTER_DIR=$(readlink -m "${CLUSTER_DIR:-/var/tmp/holdfast-cluster}")
# Downloaded programs, shared by all clusters.
CLUSTER_TOOLS=$(readlink -m "${CLUSTER_TOOLS:-/var/cache/holdfast-tools}")
NODE_IP=10.99.0.1
# The latest released commit. The end-to-end tests upgrade from it.
RELEASE=e3e51b1
export CLUSTER_DIR CLUSTER_TOOLS PATH=$CLUSTER_TOOLS/kubernetes/bin:$CLUSTER_TOOLS/helm/bin:$PATH:/usr/sbin:/sbin

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# retry SECONDS COMMAND...: run quietly until it succeeds.
retry() {
  local deadline=$((SECONDS + $1)) output
  shift
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || die "timed out waiting for '$*' (logs are in $CLUSTER_DIR/log): $output"
    sleep 0.3
  done
}
