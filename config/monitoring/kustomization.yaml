# Scraping and alerts, for a cluster with the Prometheus operator. Apply it beside the install.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: holdfast
resources:
  - scraper.yaml
  - service_monitor.yaml
  - rules.yaml
