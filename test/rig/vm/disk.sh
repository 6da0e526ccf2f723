#!/usr/bin/env bash
# Builds the guest's disk from Debian's packages, unless it is cached. It holds nothing of any one cluster.
set -euo pipefail
source "$(dirname "$0")/env.sh"

PACKAGES=(apparmor containerd containernetworking-plugins dbus iproute2 iptables libpam-systemd
  linux-image-cloud-amd64 login openssh-server procps sudo systemd-sysv udev)

[[ ! -d $VM_IMAGE ]] || exit 0
echo "building Debian $VM_SUITE into $VM_IMAGE"
work=$(mktemp -d "$CLUSTER_TOOLS/download.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work" # apt downloads as its own user
root=$work/root

# In a mount namespace, so that an interrupted build leaves nothing mounted.
unshare --mount mmdebstrap --quiet --variant=minbase --architectures=amd64 --include="${PACKAGES[*]}" \
  --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  "$VM_SUITE" "$root"

# These were copied from the machine that builds.
: >"$root/etc/resolv.conf"
rm "$root/etc/hostname"
# These would only take the emulated processor from the tests.
for unit in apt-daily.timer apt-daily-upgrade.timer e2scrub_reap.service; do
  ln -s /dev/null "$root/etc/systemd/system/$unit"
done
# Debian's profiles are for desktop programs, and take minutes to compile at boot. containerd loads its own.
find "$root/etc/apparmor.d" -maxdepth 1 -type f -delete

mkdir "$work/image"
cp "$root"/boot/vmlinuz-* "$work/image/kernel"
cp "$root"/boot/initrd.img-* "$work/image/initrd"
mke2fs -q -t ext4 -d "$root" "$work/image/disk" 8G >/dev/null
mv -T "$work/image" "$VM_IMAGE"
