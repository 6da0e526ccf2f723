apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: holdfast
  annotations:
    cert-manager.io/inject-ca-from: holdfast-system/holdfast-webhook
