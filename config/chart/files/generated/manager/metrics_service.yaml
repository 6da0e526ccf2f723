apiVersion: v1
kind: Service
metadata:
  name: holdfast-metrics
spec:
  selector:
    app.kubernetes.io/name: holdfast
  ports:
    - name: metrics
      port: 8443
      targetPort: metrics
