# RBAC can narrow an agent to the status of a Machine with a given name. This narrows it to the Machine
# with its UID, and to the conditions that are not the operator's.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-agent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [holdfast.dev]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [machines, machines/status]
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:holdfast-agent-[0-9a-f-]{36}$')
  variables:
    # In lower case, because `kubectl wait --for=condition` ignores case.
    - name: reserved
      expression: "['ready', 'launched', 'markedfordeletion', 'released', 'nodesdrained', 'instancedeleted', 'nodesdeleted']"
    - name: before
      expression: "has(oldObject.status) ? dyn(oldObject.status) : dyn({})"
    - name: after
      expression: "has(object.status) ? dyn(object.status) : dyn({})"
    - name: reservedBefore
      expression: "has(variables.before.conditions) ? variables.before.conditions.filter(c, c.type.lowerAscii() in variables.reserved) : []"
    - name: reservedAfter
      expression: "has(variables.after.conditions) ? variables.after.conditions.filter(c, c.type.lowerAscii() in variables.reserved) : []"
  validations:
    - expression: >-
        request.userInfo.username.endsWith(':holdfast-agent-' + dyn(oldObject.metadata).uid) &&
        has(request.subResource) && request.subResource == 'status'
      message: an agent may update only the status of its own Machine
      reason: Forbidden
    - expression: >-
        variables.before.all(k, k == 'conditions' || k in variables.after) &&
        variables.after.all(k, k == 'conditions' || k in variables.before && variables.before[k] == variables.after[k])
      message: an agent may change nothing in the status but conditions
      reason: Forbidden
    - expression: >-
        variables.reservedBefore.all(c, c in variables.reservedAfter) &&
        variables.reservedAfter.all(c, c in variables.reservedBefore)
      message: an agent may not add, change or remove the operator's conditions
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-agent
spec:
  policyName: holdfast-agent
  validationActions: [Deny]
