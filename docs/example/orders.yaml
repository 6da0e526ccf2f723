apiVersion: example.com/v1
kind: Database
metadata:
  name: orders
spec:
  id: orders-1
