apiVersion: v1
kind: Service
metadata:
  name: holdfast-wake
  namespace: holdfast-system
  labels:
    app.kubernetes.io/name: holdfast
spec:
  selector:
    app.kubernetes.io/name: holdfast
  ports:
    - name: wake
      port: 80
      targetPort: wake
