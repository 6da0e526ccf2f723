{{- $on := include "holdfast.features" . | fromYaml }}
{{- include "holdfast.account" (dict "root" . "name" "holdfast" "list" "operator") }}
{{- include "holdfast.print" (dict "root" . "file" "rbac/metrics_reader.yaml") }}
{{- include "holdfast.print" (dict "root" . "file" "rbac/flow_schema.yaml") }}
{{- if or $on.heartbeats $on.mirrors $on.signals }}
{{- include "holdfast.print" (dict "root" . "file" "rbac/kinds.yaml") }}
{{- end }}
{{- if $on.machines }}
{{- include "holdfast.print" (dict "root" . "file" "admission/agent_policy.yaml") }}
{{- include "holdfast.print" (dict "root" . "file" "admission/nesting_policy.yaml") }}
{{- end }}
