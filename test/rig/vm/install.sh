#!/usr/bin/env bash
# Installs what vm.sh needs beyond the cluster's programs, and builds the guest's disk.
set -euo pipefail
source "$(dirname "$0")/env.sh"

PACKAGES=(catatonit e2fsprogs mmdebstrap qemu-system-x86)

((EUID == 0)) || die "needs root"
[[ $(uname -m) == x86_64 ]] || die "needs an x86-64 machine, since the guest runs this machine's kubelet and images"
"$HERE/install.sh"

if [[ $(dpkg-query -Wf '${db:Status-Status}\n' "${PACKAGES[@]}" 2>/dev/null | grep -cx installed) != "${#PACKAGES[@]}" ]]; then
  echo "installing ${PACKAGES[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${PACKAGES[@]}" >/dev/null
fi
"$VM_HERE/disk.sh"
