#!/usr/bin/env bash
# Runs the end-to-end tests; arguments go to `go test`. docs/dev/development.md lists the variables.
set -euo pipefail
cd "$(dirname "$0")/../.."

# A failed run ends with pages of the operator's logs, so the failures are repeated after them.
go_test() {
  local output status=0 tags=e2e
  [[ ${GVISOR:-} != 1 ]] || tags+=,gvisor
  output=$(mktemp)
  CGO_ENABLED=0 go test -vet=off -tags $tags -count 1 -parallel "${E2E_PARALLEL:-6}" -timeout 20m -v ./test/e2e "$@" 2>&1 | tee "$output" || status=$?
  if ((status != 0)); then
    grep -m 3 -A 6 'Error Trace:' "$output" | cut -c 1-400 || true
    grep -E -e '--- FAIL|^FAIL: |^panic: ' "$output" || true
  fi
  rm "$output"
  return $status
}

# Any of these means that the user has a cluster in mind. The tests check that it is named in full.
if [[ ${E2E_KUBECONFIG:-}${E2E_CONTEXT:-}${E2E_IMAGE:-}${E2E_WORKLOAD_IMAGE:-}${E2E_RELEASE_IMAGE:-} ]]; then
  [[ -z ${E2E_KUBECONFIG:-} ]] || E2E_KUBECONFIG=$(readlink -f "$E2E_KUBECONFIG")
  go_test "$@"
  exit
fi

if ((EUID != 0)); then
  echo "The local node needs root. To test on a cluster of your own, set E2E_KUBECONFIG and E2E_CONTEXT." >&2
  exit 1
fi
source test/rig/cluster/env.sh
cluster=$HERE/cluster.sh

finish() {
  local status=$?
  if ((status != 0)) && [[ $starting ]]; then
    tail -n 15 "$CLUSTER_DIR"/log/*.log >&2 || true
  fi
  if [[ ${KEEP:-} == 1 ]]; then
    echo "The node stays up. Try: CLUSTER_DIR=$CLUSTER_DIR test/rig/cluster/cluster.sh run kubectl get pods -A. Remove it with: make e2e-down"
  else
    "$cluster" down
  fi
}

"$HERE/install.sh"
starting=
if "$cluster" running; then
  KEEP=1 # this run did not start it, so this run does not end it
  trap finish EXIT
else
  "$cluster" down # what a reboot or a kill left behind
  trap finish EXIT
  starting=1
  "$cluster" up
  starting=
fi
echo "building the images"
"$cluster" load workload
# The image under test is that of a release with another name, so that the name is tested too.
export E2E_DIST=$CLUSTER_DIR/dist E2E_DIST_IMAGE=registry.example/team/holdfast:1.0
(cd "$CLUSTER_DIR" && VERSION=v1.0.0 IMAGE=$E2E_DIST_IMAGE PARTS="images manifests" "$HERE/../dist.sh" "linux/$(go env GOHOSTARCH)")
"$cluster" run ctr --namespace k8s.io images import "$E2E_DIST"/holdfast-image_*.tar >/dev/null
"$cluster" run ctr --namespace k8s.io images tag --force "$E2E_DIST_IMAGE" docker.io/library/holdfast:dev >/dev/null
if [[ ${E2E_GUEST:-} == 1 ]]; then # set by vm.sh
  starting=1
  test/rig/vm/vm.sh running || test/rig/vm/vm.sh up
  starting=
  test/rig/vm/vm.sh load holdfast-workload:dev holdfast:dev
fi
# A release never changes, so a node that was kept has its image already. No test on the guest upgrades.
export E2E_RELEASE_IMAGE=holdfast:$RELEASE
[[ ${E2E_GUEST:-} == 1 || $("$cluster" run ctr --namespace k8s.io images list --quiet) == *"/$E2E_RELEASE_IMAGE"* ]] || "$cluster" load release

export E2E_JUPYTER_DIR=$CLUSTER_TOOLS/jupyter

# Compiled out here, where there is a network, and run inside the cluster's.
E2E_KUBECONFIG=$CLUSTER_DIR/kubeconfig E2E_CONTEXT=holdfast go_test -exec "'$cluster' run" "$@"
