{{- /* Templates, since Helm never upgrades what is in crds/. Deleting one would delete users' resources and snapshots. */}}
{{- if and .Values.crds.enabled (empty .Values.watchNamespaces) }}
{{- range $path, $_ := .Files.Glob "files/generated/crd/**.yaml" }}
{{- $ours := dict "annotations" (dict "helm.sh/resource-policy" "keep") "labels" (dict "app.kubernetes.io/name" "holdfast") }}
---
{{ merge ($.Files.Get $path | fromYaml) (dict "metadata" $ours) | toYaml }}
{{- end }}
{{- end }}
