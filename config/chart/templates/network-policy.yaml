{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- if $.Values.hostNetwork }}
  {{- fail "networkPolicy.enabled would protect nothing with hostNetwork: limit who reaches ports.webhook in the nodes' firewall instead" }}
{{- end }}
{{- if not .apiServer }}
  {{- /* To Kubernetes, an empty list of peers means everyone. */}}
  {{- fail "networkPolicy.enabled needs networkPolicy.apiServer, such as [{ipBlock: {cidr: 10.0.0.0/28}}]" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "holdfast.metadata" (dict "name" "holdfast" "namespace" $.Release.Namespace) }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: holdfast
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: webhook}]
      from: {{ toJson .apiServer }}
    - ports: [{port: metrics}, {port: health}, {port: wake}]
{{- end }}
{{- end }}
