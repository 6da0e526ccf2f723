#!/usr/bin/env bash
# A second node for cluster.sh's cluster: a Debian guest with systemd, cgroup v2 and AppArmor. qemu emulates it
# inside the cluster's namespaces, so it needs no KVM, has no route out, and ends with `cluster.sh down`.
set -euo pipefail
source "$(dirname "$0")/env.sh"

usage() {
  cat >&2 <<TEXT
usage: vm.sh COMMAND     (as root, after install.sh and 'cluster.sh up'; state is in $VM_DIR)
  up             boot the guest, and wait until it is the Ready node $VM_NAME
  running        succeed if it is up
  ssh [CMD...]   run a command, or a shell, in the guest as root
  load IMAGE...  copy images, such as holdfast:dev, from the first node
TEXT
  exit 2
}

inside() { "$HERE/cluster.sh" run "$@"; }

# qemu removes the file as it exits. The PID in it is that inside the cluster.
running() { [[ -s $VM_DIR/pid ]] && inside test -e "/proc/$(<"$VM_DIR/pid")" 2>/dev/null; }

ssh() { inside ssh -F "$VM_DIR/ssh_config" "$VM_NAME" "$@"; }

# digest COMMAND IMAGE: print what an image's name stands for on the node where COMMAND runs programs.
digest() { "$1" ctr --namespace k8s.io images list "name==$2" | awk 'NR > 1 {print $3}'; }

load() {
  local image
  for image in "${@/#/docker.io/library/}"; do
    [[ $(digest ssh "$image") != "$(digest inside "$image")" ]] || continue
    inside ctr --namespace k8s.io images export - "$image" | ssh ctr --namespace k8s.io images import - >/dev/null
  done
}

write_ssh_config() {
  ssh-keygen -q -t ed25519 -N '' -f "$VM_DIR/key"
  cat >"$VM_DIR/ssh_config" <<TEXT
HostName $VM_IP
User root
IdentityFile $VM_DIR/key
UserKnownHostsFile $VM_DIR/known_hosts
StrictHostKeyChecking accept-new
BatchMode yes
KexAlgorithms curve25519-sha256
ConnectTimeout 30
LogLevel ERROR
TEXT
}

# debugfs edits the copy of the disk without mounting it. It reports no failure, and none matters but a missing file.
write_disk() {
  cp --sparse=always "$VM_IMAGE/disk" "$VM_DIR/disk"
  "$VM_HERE/files.sh" "$VM_DIR/files"
  find "$VM_DIR/files" -mindepth 1 -type d -printf 'mkdir /%P\n' -o -type l -printf 'symlink /%P %l\n' \
    -o -printf 'rm /%P\nwrite %p /%P\n' | debugfs -w -f - "$VM_DIR/disk" >"$VM_DIR/debugfs.log" 2>&1
  rm -r "$VM_DIR/files"
}

# With norandmaps a program has the same addresses at each start, so qemu need not translate it again.
boot() {
  inside ip tuntap add guest0 mode tap
  inside ip link set guest0 master node0 up
  inside ip route add "$VM_POD_CIDR" via "$VM_IP"
  inside qemu-system-x86_64 -daemonize -pidfile "$VM_DIR/pid" -nodefaults -display none \
    -machine q35 -accel tcg -cpu qemu64 -smp "${VM_CPUS:-1}" -m 3G \
    -kernel "$VM_IMAGE/kernel" -initrd "$VM_IMAGE/initrd" \
    -append 'root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off norandmaps tsc=reliable quiet' \
    -drive "file=$VM_DIR/disk,format=raw,if=virtio,cache=unsafe" -device virtio-rng-pci \
    -netdev tap,id=cluster,ifname=guest0,script=no,downscript=no -device virtio-net-pci,netdev=cluster,romfile= \
    -serial "file:$CLUSTER_DIR/log/guest-console.log"
}

# The emulated clock chip gives only whole seconds, and tests compare times from both nodes.
# The time is read once the guest is waiting for it, since logging in is slow.
set_clock() {
  coproc clock { ssh 'echo; read -r now; date --set "@$now" >/dev/null'; }
  # shellcheck disable=SC2154 # coproc sets it
  local pid=$clock_PID
  read -r -u "${clock[0]}"
  echo "$EPOCHREALTIME" >&"${clock[1]}"
  wait "$pid"
}

up() {
  "$HERE/cluster.sh" running || die "no cluster is up in $CLUSTER_DIR"
  [[ -d $VM_IMAGE ]] || die "the guest's disk is missing: run $VM_HERE/install.sh"
  [[ ! -e $VM_DIR ]] || die "this cluster has had a guest already: run 'cluster.sh down'"
  mkdir -m 0700 "$VM_DIR"
  write_ssh_config
  write_disk
  boot
  retry 300 ssh ctr version
  set_clock
  "$HERE/cluster.sh" load sandbox
  load holdfast-sandbox:dev
  retry 300 inside kubectl wait --for=condition=Ready "node/$VM_NAME" --timeout=5s
  echo "the guest is up as $VM_NAME"
}

case ${1:-} in
up | running | ssh | load)
  ((EUID == 0)) || die "needs root"
  "$@"
  ;;
*) usage ;;
esac
