# Three Machines from the Provider in local-provider.yaml.
apiVersion: holdfast.dev/v1alpha1
kind: MachineSet
metadata:
  name: proxies
spec:
  replicas: 3
  template:
    spec:
      providerRef: {name: local}
      health:
        staleAfter: 3m
        deletionGracePeriod: 2m
      terminationGracePeriod: 15m
