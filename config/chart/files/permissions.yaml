# Who gets which permission.
#
# when:  any one of these features must be on. With none, it is always given.
# scope: cluster; own, for the release's namespace; watched, for watchNamespaces or else the cluster;
#        or default, for the namespace of that name, where Events on a Node go, in a limited install.
operator:
  - {when: [holds, rollouts, signals], scope: watched, group: "", resources: [pods], verbs: [get, list, watch]}
  - {when: [holds, rollouts, signals], scope: watched, group: "", resources: [pods/status], verbs: [patch]}
  - {when: [holds, rollouts], scope: watched, group: apps, resources: [statefulsets], verbs: [get, list, watch]}
  - {when: [holds, rollouts], scope: watched, group: policy, resources: [poddisruptionbudgets], verbs: [get, list, watch]}
  - {when: [holds], scope: watched, group: policy, resources: [poddisruptionbudgets], verbs: [create, patch, delete]}
  - {when: [holds], scope: watched, group: apps, resources: [daemonsets, deployments], verbs: [get, list, watch]}
  - {when: [holds], scope: watched, group: apps, resources: [replicasets], verbs: [get]}
  - {when: [holds], scope: watched, group: apps, resources: [controllerrevisions], verbs: [list]}
  - {when: [holds], scope: watched, group: "", resources: [pods], verbs: [delete]}
  - {when: [holds], scope: cluster, group: "", resources: [namespaces], verbs: [get, list, watch]}
  - {when: [holds, machines, signals], scope: cluster, group: "", resources: [nodes], verbs: [get, list, watch]}
  - {when: [rollouts], scope: watched, group: apps, resources: [statefulsets/status], verbs: [patch]}
  - {when: [rollouts, machines], scope: watched, group: "", resources: [pods/eviction], verbs: [create]}

  # The node tracker's pods, and certificates. Only a limited install lacks the first already.
  - {when: [limited], scope: own, group: "", resources: [pods], verbs: [list, watch]}
  - {when: [holds, rollouts], scope: own, group: apps, resources: [daemonsets], names: [holdfast-tracker], verbs: [list, watch]}
  - {when: [holds, rollouts], scope: own, group: "", resources: [secrets], verbs: [create]}
  - {when: [holds, rollouts], scope: own, group: "", resources: [secrets], names: [holdfast-ca, holdfast-tracker-tls], verbs: [get, list, watch, update]}
  - {when: [holds, rollouts], scope: cluster, group: admissionregistration.k8s.io, resources: [validatingwebhookconfigurations], names: [holdfast], verbs: [get, list, watch, patch]}

  - {when: [heartbeats], scope: cluster, group: holdfast.dev, resources: [heartbeatpolicies], verbs: [get, list, watch, patch]}
  - {when: [heartbeats], scope: cluster, group: holdfast.dev, resources: [heartbeatpolicies/status], verbs: [update]}
  - {when: [heartbeats], scope: cluster, group: coordination.k8s.io, resources: [leases], verbs: [get, list, watch]}

  - {when: [machines], scope: cluster, group: holdfast.dev, resources: [machines], verbs: [get, list, watch, create, patch, delete]}
  - {when: [machines], scope: cluster, group: holdfast.dev, resources: [machines/status], verbs: [get, patch, update]}
  - {when: [machines], scope: cluster, group: holdfast.dev, resources: [machinesets, providers], verbs: [get, list, watch, patch]}
  - {when: [machines], scope: cluster, group: holdfast.dev, resources: [machinesets/status, machinesets/finalizers, providers/status], verbs: [update]}
  - {when: [machines], scope: cluster, group: rbac.authorization.k8s.io, resources: [roles, rolebindings], verbs: [create]}
  - {when: [machines], scope: own, group: "", resources: [serviceaccounts], verbs: [get, list, create, delete]}
  - {when: [machines], scope: own, group: "", resources: [serviceaccounts/token], verbs: [create]}
  - {when: [machines], scope: cluster, group: "", resources: [nodes], verbs: [patch, delete]}
  - {when: [machines], scope: cluster, group: "", resources: [pods], verbs: [list, delete]}
  - {when: [machines], scope: cluster, group: coordination.k8s.io, resources: [leases], verbs: [get]}
  - {when: [machines], scope: cluster, group: storage.k8s.io, resources: [volumeattachments], verbs: [list]}
  - {when: [machines], scope: cluster, group: "", resources: [persistentvolumeclaims], verbs: [get]}
  - {when: [machines], scope: cluster, group: policy, resources: [poddisruptionbudgets], verbs: [list]}

  - {when: [machines, mirrors], scope: cluster, group: "", resources: [namespaces], names: [kube-system], verbs: [get]}
  - {when: [machines, mirrors, signals], scope: own, group: "", resources: [secrets], verbs: [get]}

  - {when: [mirrors], scope: cluster, group: holdfast.dev, resources: [statemirrors], verbs: [get, list, watch, patch]}
  - {when: [mirrors], scope: cluster, group: holdfast.dev, resources: [statemirrors/status], verbs: [update]}
  - {when: [mirrors], scope: cluster, group: holdfast.dev, resources: [statesnapshots], verbs: [get, list, create, update, patch, delete]}

  - {when: [signals], scope: cluster, group: holdfast.dev, resources: [signals], verbs: [get, list, watch, patch]}
  - {when: [signals], scope: cluster, group: holdfast.dev, resources: [signals/status], verbs: [update]}
  - {when: [signals], scope: cluster, group: "", resources: [nodes, nodes/status], verbs: [patch]}

  - {scope: cluster, group: authentication.k8s.io, resources: [tokenreviews], verbs: [create]}
  - {scope: cluster, group: authorization.k8s.io, resources: [subjectaccessreviews], verbs: [create]}
  - {scope: watched, group: events.k8s.io, resources: [events], verbs: [create, patch]}
  - {when: [limited], scope: own, group: events.k8s.io, resources: [events], verbs: [create, patch]}
  - {when: [holds], scope: default, group: events.k8s.io, resources: [events], verbs: [create, patch]}
  - {scope: own, group: coordination.k8s.io, resources: [leases], verbs: [create]}
  - {scope: own, group: coordination.k8s.io, resources: [leases], names: [holdfast], verbs: [get, update]}
  - {scope: own, group: "", resources: [events], verbs: [create, patch]}

# The pre-delete hook. It also cleans up after features that were on earlier.
uninstall:
  - {scope: own, group: apps, resources: [deployments], names: [holdfast], verbs: [get]}
  - {scope: own, group: apps, resources: [deployments/scale], names: [holdfast], verbs: [patch]}
  - {scope: own, group: "", resources: [pods], verbs: [list]}
  - {scope: own, group: coordination.k8s.io, resources: [leases], names: [holdfast], verbs: [get, delete]}
  - {scope: own, group: "", resources: [secrets], names: [holdfast-ca, holdfast-tracker-tls], verbs: [get, delete]}
  - {scope: cluster, group: admissionregistration.k8s.io, resources: [validatingwebhookconfigurations], names: [holdfast], verbs: [get, delete]}
  - {scope: watched, group: policy, resources: [poddisruptionbudgets], verbs: [list, delete]}
  - {scope: watched, group: "", resources: [pods], verbs: [get, list]}
  - {scope: watched, group: "", resources: [pods/status], verbs: [patch]}
  - {when: [unlimited], scope: cluster, group: holdfast.dev, resources: [heartbeatpolicies, machines, machinesets, providers, signals, statemirrors], verbs: [get, list, patch]}
  - {when: [unlimited], scope: cluster, group: "", resources: [nodes], verbs: [get, list, patch]}
  - {when: [unlimited], scope: cluster, group: "", resources: [nodes/status], verbs: [patch]}
  - {when: [unlimited], scope: cluster, group: rbac.authorization.k8s.io, resources: [roles, rolebindings], verbs: [get, delete]}
  - {when: [unlimited], scope: own, group: "", resources: [serviceaccounts], verbs: [list, delete]}
