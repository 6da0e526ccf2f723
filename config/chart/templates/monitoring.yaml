{{- if .Values.serviceMonitor.enabled }}
{{- include "holdfast.print" (dict "root" . "file" "monitoring/scraper.yaml") }}
{{- $monitor := include "holdfast.copied" (dict "root" . "file" "monitoring/service_monitor.yaml") | fromYamlArray | first }}
{{- $_ := mergeOverwrite $monitor.metadata.labels (.Values.serviceMonitor.labels | default dict) }}
{{- if not (include "holdfast.watchesPods" .) }}
  {{- /* There is no authority, and each replica signs its own certificate. The token can read only metrics. */}}
  {{- $_ := set (first $monitor.spec.endpoints) "tlsConfig" (dict "insecureSkipVerify" true) }}
{{- end }}
---
{{ toYaml $monitor }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $rules := include "holdfast.copied" (dict "root" . "file" "monitoring/rules.yaml") | fromYamlArray | first }}
{{- $_ := mergeOverwrite $rules.metadata.labels (.Values.prometheusRule.labels | default dict) }}
---
{{ toYaml $rules }}
{{- end }}
