apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: holdfast
  namespace: holdfast-system
  labels:
    app.kubernetes.io/name: holdfast
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: holdfast-webhook
  namespace: holdfast-system
  labels:
    app.kubernetes.io/name: holdfast
spec:
  secretName: holdfast-webhook-tls
  commonName: holdfast-webhook # a self-signed certificate needs a subject
  dnsNames: [holdfast-webhook.holdfast-system.svc]
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
  issuerRef:
    kind: Issuer
    name: holdfast
