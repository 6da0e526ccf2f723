apiVersion: apps/v1
kind: Deployment
metadata:
  name: holdfast
  namespace: holdfast-system
spec:
  template:
    spec:
      containers:
        - name: holdfast
          volumeMounts:
            - name: webhook-tls
              mountPath: /var/run/holdfast/webhook
              readOnly: true
      volumes:
        - name: webhook-tls
          secret:
            secretName: holdfast-webhook-tls
