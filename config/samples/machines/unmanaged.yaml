# A machine that you run yourself. `holdfast machine credential build-box` prints what its agent needs.
apiVersion: holdfast.dev/v1alpha1
kind: Machine
metadata:
  name: build-box
spec:
  health:
    firstHeartbeatTimeout: 24h # time to install the agent
  terminationGracePeriod: 1h
