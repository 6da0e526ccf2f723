#!/usr/bin/env bash
# Installs whatever cluster.sh, image.sh and the end-to-end tests need and the machine lacks, from Debian and conda-forge.
set -euo pipefail
source "$(dirname "$0")/env.sh"

KUBERNETES_VERSION=1.34
PACKAGES=(buildah busybox-static containerd containernetworking-plugins curl iproute2 iptables
  ncurses-base netavark openssh-client openssl procps tmux util-linux)
[[ ${GVISOR:-} != 1 ]] || PACKAGES+=(runsc)

((EUID == 0)) || die "needs root"
command -v apt-get >/dev/null || die "needs Debian or a derivative; elsewhere, test on your own cluster (docs/dev/development.md)"

apt_install() { DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null; }

# conda_install FOLDER PACKAGE...: replace a folder of CLUSTER_TOOLS with packages from conda-forge.
conda_install() {
  local conda prefix=$CLUSTER_TOOLS/$1
  shift
  conda=$(type -P micromamba mamba conda | head -n 1) || true
  [[ $conda ]] || die "needs micromamba, mamba or conda on PATH to install $*"
  echo "installing $* into $prefix"
  rm -rf "$prefix"
  "$conda" create -y -q -p "$prefix" --override-channels -c conda-forge "$@"
}

missing=()
for package in "${PACKAGES[@]}"; do
  [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})) || [[ ! -d $CLUSTER_TOOLS/sshd ]]; then
  apt-get update -qq
fi
if ((${#missing[@]})); then
  echo "installing ${missing[*]}"
  apt_install "${missing[@]}"
fi

mkdir -p "$CLUSTER_TOOLS"
if [[ ! -d $CLUSTER_TOOLS/sshd ]]; then
  # Installing the package would start an SSH server on this machine. Only the workload image wants one.
  echo "unpacking openssh-server into $CLUSTER_TOOLS"
  mapfile -t libraries < <(apt-cache depends openssh-server | awk '$1 == "Depends:" && $2 ~ /^lib.*[0-9]/ {print $2}')
  apt_install --no-upgrade "${libraries[@]}"
  download=$(mktemp -d "$CLUSTER_TOOLS/download.XXXXXX")
  trap 'rm -rf "$download"' EXIT
  chown _apt "$download"
  (cd "$download" && apt-get download -qq openssh-server && dpkg-deb -x ./*.deb root)
  mv "$download/root" "$CLUSTER_TOOLS/sshd"
fi

if [[ $("$CLUSTER_TOOLS/kubernetes/bin/kubelet" --version 2>/dev/null) != *" v$KUBERNETES_VERSION."* ]]; then
  conda_install kubernetes kubernetes-{server,node,client}=$KUBERNETES_VERSION etcd
fi
[[ -x $CLUSTER_TOOLS/helm/bin/helm ]] || conda_install helm kubernetes-helm=4.2
[[ -x $CLUSTER_TOOLS/jupyter/bin/jupyter-server ]] || conda_install jupyter jupyter_server=2.21 ipykernel=7
