apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../../../../config/node-tracker]
components: [../../../../../config/wake]
