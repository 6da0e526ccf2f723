# Before Kubernetes 1.33, the API server stores an object that is nested almost 10,000 levels deep, and then
# fails every list of its kind, without which the operator cannot start. CEL has no recursion, so this counts
# brackets, of which each level has one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: holdfast-nesting
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [holdfast.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [machines, machinesets]
  matchConditions:
    # An object that is stored already can still lose its finalizers.
    - name: new-spec
      expression: has(object.spec) && (oldObject == null || !has(oldObject.spec) || object.spec != oldObject.spec)
  variables:
    - name: text
      expression: "'%s'.format([dyn(object.spec)])"
  validations:
    - expression: size(variables.text) - size(variables.text.replace('[', '').replace('{', '')) < 9000
      message: providerConfig must have fewer than 9,000 opening brackets and braces, those in its strings included
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: holdfast-nesting
spec:
  policyName: holdfast-nesting
  validationActions: [Deny]
