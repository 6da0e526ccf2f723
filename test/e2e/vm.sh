#!/usr/bin/env bash
# Runs end-to-end tests on the emulated node of test/rig/vm. The argument selects tests by name; "." is the usual set.
set -euo pipefail
cd "$(dirname "$0")"

# The tests of what a tracker sees, and those that need the guest.
FILES=(deployment_test.go drain_test.go hold_test.go nodetracker_test.go sessions_test.go work_test.go vm_*_test.go)

run=${1:-.}
[[ $run != . ]] || run="^($(sed -n 's/^func \(Test\w*\).*/\1/p' "${FILES[@]}" | paste -sd '|'))\$"

# A folder of its own, since the guest would take pods from `make e2e` on a node that was kept.
export CLUSTER_DIR=${CLUSTER_DIR:-/var/tmp/holdfast-vm}
unset E2E_KUBECONFIG E2E_CONTEXT E2E_{,WORKLOAD_,RELEASE_}IMAGE # These tests suit no other cluster.
../rig/vm/install.sh
E2E_GUEST=1 E2E_PARALLEL=${E2E_PARALLEL:-2} exec ./run.sh -tags e2e,vm -timeout 90m -run "$run"
