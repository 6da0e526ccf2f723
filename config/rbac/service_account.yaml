apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdfast
  namespace: holdfast-system
