# shellcheck shell=bash
# Settings that the scripts in this folder source, on top of the cluster's.

VM_HERE=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
source "$VM_HERE/../cluster/env.sh"

VM_SUITE=trixie
# The guest's disk, kernel and initrd, shared by all clusters. Editing disk.sh gives a new folder.
VM_IMAGE=$CLUSTER_TOOLS/vm-$VM_SUITE-$(sha256sum <"$VM_HERE/disk.sh" | cut -c 1-12)
# Inside the cluster's folder, so that it goes with the cluster.
VM_DIR=$CLUSTER_DIR/vm
VM_NAME=node-2
VM_IP=10.99.0.2
VM_POD_CIDR=10.244.4.0/24
