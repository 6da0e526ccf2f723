#!/usr/bin/env bash
# PID 1 of the cluster's namespaces. Only `cluster.sh up` starts it, with the state folder as argument.
set -euo pipefail
source "$(dirname "$0")/env.sh"
(($$ == 1)) || die "must be started by 'cluster.sh up'"

POD_CIDR=10.244.0.0/22
export KUBECONFIG=$CLUSTER_DIR/kubeconfig KUBECACHEDIR=$CLUSTER_DIR/kubectl-cache

# Gives the node private copies of everything that its programs keep at fixed paths.
isolate() {
  hostname node-1
  mount --make-rshared /
  local path key
  for path in /run /var/log /var/lib/kubelet /var/lib/cni; do
    mkdir -p $path
    mount -t tmpfs tmpfs $path
  done
  # The kubelet would set these for the whole machine.
  for key in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops; do
    cat /proc/sys/$key >"/run/${key#*/}"
    mount --bind "/run/${key#*/}" /proc/sys/$key
  done
  # Nothing listens there, so look-ups fail at once. A link into /run is dangling by now, to the same effect.
  echo "nameserver 127.0.0.1" >/run/resolv.conf
  [[ ! -e /etc/resolv.conf ]] || mount --bind /run/resolv.conf /etc/resolv.conf
  ip link set lo up
  ip link add node0 type bridge
  ip addr add $NODE_IP/24 dev node0
  ip link set node0 up
  ip route add default dev node0
}

write_credentials() (
  umask 077
  openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=holdfast-cluster -keyout tls.key -out tls.crt \
    -addext "subjectAltName=IP:$NODE_IP,IP:10.96.0.1,IP:127.0.0.1,DNS:kubernetes.default.svc"
  add_user kubeconfig admin system:masters
  # The webhook tells who deletes a pod by these names, which are those of a cluster made by kubeadm.
  add_user controller-manager.kubeconfig system:kube-controller-manager
  add_user scheduler.kubeconfig system:kube-scheduler
  add_user kubelet.kubeconfig system:node:node-1 system:nodes
  add_user guest.kubeconfig system:node:node-2 system:nodes # for test/rig/vm
)

# add_user KUBECONFIG NAME [GROUP]
add_user() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,$2,$2${3:+,$3}" >>tokens.csv
  cat >"$1" <<YAML
apiVersion: v1
kind: Config
clusters: [{name: holdfast, cluster: {server: "https://$NODE_IP:6443", certificate-authority: $CLUSTER_DIR/tls.crt}}]
users: [{name: "$2", user: {token: "$token"}}]
contexts: [{name: holdfast, context: {cluster: holdfast, user: "$2"}}]
current-context: holdfast
YAML
}

write_config() {
  cat >containerd.toml <<TOML
version = 2
root = "$CLUSTER_DIR/containerd"
[plugins."io.containerd.internal.v1.opt"]
  path = "$CLUSTER_DIR/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "holdfast-pause:dev"
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/usr/lib/cni"
    conf_dir = "$CLUSTER_DIR/cni"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes]
    runc = {runtime_type = "io.containerd.runc.v2"}
    runsc = {runtime_type = "io.containerd.runc.v2", options = {BinaryName = "$HERE/runsc.sh"}}
TOML
  mkdir cni
  cat >cni/10-pods.conflist <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$POD_CIDR"}}]}
JSON
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
imageGCHighThresholdPercent: 100 # a collected image could not be pulled again
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
oomScoreAdj: 0
maxPods: 250
resolvConf: ""
syncFrequency: 10s # how soon an edited ConfigMap reaches a pod
podLogsDir: $CLUSTER_DIR/log/pods
volumePluginDir: $CLUSTER_DIR/volume-plugins
YAML
}

# The recorded PID is that inside the node, for tests that restart a component.
start() {
  "$@" >"log/$1.log" 2>&1 &
  echo $! >"$1.pid"
}

main() {
  cd "$CLUSTER_DIR"
  isolate
  write_credentials
  write_config

  start etcd --data-dir=etcd --unsafe-no-fsync
  start containerd --config=containerd.toml
  start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$NODE_IP \
    --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv --authorization-mode=Node,RBAC \
    --service-account-key-file=tls.key --service-account-signing-key-file=tls.key \
    --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.96.0.0/16 \
    --kubelet-preferred-address-types=InternalIP --allow-privileged \
    --enable-admission-plugins=OwnerReferencesPermissionEnforcement # on in OpenShift; RBAC must suffice there too
  retry 180 kubectl get --raw /readyz
  start kube-controller-manager --kubeconfig=controller-manager.kubeconfig --use-service-account-credentials \
    --leader-elect=false --secure-port=0 \
    --root-ca-file=tls.crt --service-account-private-key-file=tls.key --kube-api-qps=200 --kube-api-burst=400
  start kube-scheduler --kubeconfig=scheduler.kubeconfig --leader-elect=false --secure-port=0
  start kubelet --kubeconfig=kubelet.kubeconfig --config=kubelet.yaml --root-dir="$CLUSTER_DIR/kubelet" \
    --cert-dir="$CLUSTER_DIR/kubelet/pki" --node-ip=$NODE_IP
  start kube-proxy --kubeconfig=kubeconfig --cluster-cidr=$POD_CIDR --masquerade-all --conntrack-max-per-core=0 \
    --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 --oom-score-adj=0

  # Waiting also reaps the orphans that PID 1 inherits.
  while :; do
    sleep 3600 &
    wait $!
  done
}

main
