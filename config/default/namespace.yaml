apiVersion: v1
kind: Namespace
metadata:
  name: holdfast-system
  labels:
    app.kubernetes.io/name: holdfast
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
