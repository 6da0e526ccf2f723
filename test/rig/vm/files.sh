#!/usr/bin/env bash
# Writes the files that make the guest a node of this cluster, under the folder that is its argument.
# Where kubeadm and containerd have defaults for cgroups and AppArmor, these keep them.
set -euo pipefail
source "$(dirname "$0")/env.sh"
ROOT=${1:?name a folder}

# write PATH: copy standard input to a path in the guest.
write() { install -D -m 644 /dev/stdin "$ROOT$1"; }

# enable UNIT_FILE
enable() {
  mkdir -p "$ROOT/etc/systemd/system/multi-user.target.wants"
  ln -s "$1" "$ROOT/etc/systemd/system/multi-user.target.wants/"
}

write /etc/hostname <<<"$VM_NAME"
write /etc/hosts <<<"127.0.0.1 localhost $VM_NAME"
write /root/.ssh/authorized_keys <"$VM_DIR/key.pub"
# Otherwise each of the tests' commands would start and stop a systemd for root.
write /var/lib/systemd/linger/root </dev/null

# The other node is the gateway, and its kube-proxy serves both.
write /etc/systemd/network/10-cluster.network <<INI
[Match]
Name=eth0
[Network]
Address=$VM_IP/24
Gateway=$NODE_IP
INI
enable /lib/systemd/system/systemd-networkd.service

write /etc/containerd/config.toml <<TOML
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "holdfast-sandbox:dev"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
    runtime_type = "io.containerd.runc.v2"
    options = {SystemdCgroup = true}
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/usr/lib/cni"
TOML
write /etc/cni/net.d/10-pods.conflist <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$VM_POD_CIDR"}}]}
JSON

install -D "$(command -v kubelet)" "$ROOT/usr/local/bin/kubelet"
write /etc/kubernetes/tls.crt <"$CLUSTER_DIR/tls.crt"
sed "s|$CLUSTER_DIR|/etc/kubernetes|" "$CLUSTER_DIR/guest.kubeconfig" | write /etc/kubernetes/kubeconfig
write /etc/kubernetes/kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: systemd
imageGCHighThresholdPercent: 100 # a collected image could not be pulled again
resolvConf: ""
YAML
write /etc/systemd/system/kubelet.service <<INI
[Unit]
After=containerd.service
[Service]
ExecStart=/usr/local/bin/kubelet --kubeconfig=/etc/kubernetes/kubeconfig --config=/etc/kubernetes/kubelet.yaml \\
  --node-ip=$VM_IP --housekeeping-interval=1m
Restart=always
RestartSec=2
INI
enable /etc/systemd/system/kubelet.service
