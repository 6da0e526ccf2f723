#!/usr/bin/env bash
# A real one-node Kubernetes cluster that needs neither a Docker engine nor a registry. It lives in
# its own network, mount and PID namespaces, so it has no route out and `down` ends all of it.
set -euo pipefail
source "$(dirname "$0")/env.sh"

usage() {
  cat >&2 <<TEXT
usage: cluster.sh COMMAND     (as root, after install.sh; state is in CLUSTER_DIR=$CLUSTER_DIR)
  up           start the cluster
  running      succeed if it is up
  run CMD...   run a command in the cluster's network, with KUBECONFIG set
  load IMAGE   build and load "holdfast", "release" or "workload" (see image.sh)
  down         stop the cluster and delete its state
TEXT
  exit 2
}

# The recorded PID may have been reused, so it counts only while it names this cluster's folder.
running() {
  [[ -s $CLUSTER_DIR/pid ]] && grep -qsazxF "$CLUSTER_DIR" "/proc/$(<"$CLUSTER_DIR/pid")/cmdline"
}

run() {
  running || die "no cluster is up in $CLUSTER_DIR"
  KUBECONFIG=$CLUSTER_DIR/kubeconfig KUBECACHEDIR=$CLUSTER_DIR/kubectl-cache \
    nsenter --target "$(<"$CLUSTER_DIR/pid")" --net --mount --pid --uts --wd="$PWD" "$@"
}

load() {
  running || die "no cluster is up in $CLUSTER_DIR"
  local archive=$CLUSTER_DIR/image.$$.tar
  "$HERE/image.sh" "${1:?name an image}" "$archive"
  run ctr --namespace k8s.io images import "$archive" >/dev/null
  rm "$archive"
}

up() {
  [[ ! -e $CLUSTER_DIR ]] || die "$CLUSTER_DIR exists: run 'cluster.sh down', or set CLUSTER_DIR for a second cluster"
  # A socket's path holds 107 bytes, and the kubelet puts sockets under this folder.
  [[ $CLUSTER_DIR =~ ^[[:alnum:]/._-]{1,60}$ ]] || die "CLUSTER_DIR must be at most 60 letters, digits and /._-"
  command -v kubelet containerd >/dev/null || die "programs are missing: run $HERE/install.sh"
  mkdir -p "$(dirname "$CLUSTER_DIR")"
  mkdir -m 0711 "$CLUSTER_DIR"
  mkdir "$CLUSTER_DIR/log"
  touch "$CLUSTER_DIR/.holdfast-cluster"

  setsid unshare --net --mount --uts --pid --fork --kill-child --mount-proc \
    "$HERE/node.sh" "$CLUSTER_DIR" >"$CLUSTER_DIR/log/node.log" 2>&1 </dev/null &
  retry 30 pgrep --parent $!
  pgrep --parent $! >"$CLUSTER_DIR/pid"
  # Until the node has its own /run, ctr would reach the machine's containerd, if there is one.
  retry 60 test -e "$CLUSTER_DIR/log/containerd.log"
  retry 60 run ctr version
  load pause
  retry 240 run kubectl wait --for=condition=Ready node/node-1 --timeout=1s
  retry 120 run kubectl get serviceaccount default
  echo "cluster is up in $CLUSTER_DIR"
}

down() {
  [[ -e $CLUSTER_DIR ]] || return 0
  [[ -e $CLUSTER_DIR/.holdfast-cluster ]] || die "$CLUSTER_DIR was not made by this script; leaving it alone"
  if running; then
    local pid
    pid=$(<"$CLUSTER_DIR/pid")
    kill -KILL "$pid" # the kernel ends a PID namespace with its first process
    retry 60 test ! -e "/proc/$pid"
  fi
  # Control groups belong to the machine. Remove only those of this cluster's containers.
  local task
  shopt -s nullglob
  for task in "$CLUSTER_DIR"/containerd/io.containerd.runtime.v2.task/k8s.io/*; do
    rmdir /sys/fs/cgroup/{,*/}k8s.io/"${task##*/}" 2>/dev/null || true
  done
  rm -rf --one-file-system "$CLUSTER_DIR"
}

case ${1:-} in
up | running | run | load | down)
  ((EUID == 0)) || die "needs root"
  "$@"
  ;;
*) usage ;;
esac
