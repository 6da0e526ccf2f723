apiVersion: example.com/v1
kind: Network
metadata:
  name: prod
spec:
  cidr: 10.0.0.0/16
