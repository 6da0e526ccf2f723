{{- $on := include "holdfast.features" . | fromYaml }}
{{- $settings := deepCopy (.Values.settings | default dict) }}
{{- $rules := .Files.Get "files/generated/settings.yaml" | required "settings.yaml is missing: run make generate" | fromYaml }}
{{- with include "holdfast.settings.problems" (dict "rules" $rules "settings" $settings) }}
  {{- fail (print "the operator would not start with these settings:" .) }}
{{- end }}
{{- $features := $settings.features | default dict }}
{{- $off := list }}
{{- range $name, $given := $on }}
  {{- if not $given }}
    {{- if has (get $features $name | toString | trim | lower) (list "true" "yes" "on") }}
      {{- fail (printf "settings.features.%s is on, but features.%s or watchNamespaces leaves it no permissions" $name $name) }}
    {{- end }}
    {{- $_ := set $features $name false }}
    {{- $_ := set $settings "features" $features }}
    {{- $off = append $off $name }}
  {{- end }}
{{- end }}
{{- $deployment := include "holdfast.copied" (dict "root" . "file" "manager/deployment.yaml") | fromYamlArray | first }}
{{- $_ := set $deployment.metadata "namespace" .Release.Namespace }}
{{- $_ := set $deployment.spec "replicas" .Values.replicas }}

{{- /* A change of permissions restarts the operator, which decides at start what to watch. */}}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- with $off }}{{ $_ := set $annotations "chart.holdfast.dev/features-off" (join "," .) }}{{ end }}
{{- with $annotations }}{{ $_ := set $deployment.spec.template.metadata "annotations" . }}{{ end }}

{{- $pod := $deployment.spec.template.spec }}
{{- $_ := unset $pod "nodeSelector" }}
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
  {{- if $value }}{{ $_ := set $pod $key $value }}{{ end }}
{{- end }}

{{- if .Values.hostNetwork }}
  {{- $_ := set $pod "hostNetwork" true }}
  {{- $_ := set $pod "dnsPolicy" "ClusterFirstWithHostNet" }}
  {{- /* The ports are now the node's, so a surge pod would wait for ever unless a node were spare. */}}
  {{- $_ := set $deployment.spec.strategy "rollingUpdate" (dict "maxSurge" 0 "maxUnavailable" 1) }}
{{- end }}

{{- $container := mergeOverwrite (first $pod.containers) (include "holdfast.image" . | fromYaml) }}
{{- $_ := set $container "resources" .Values.resources }}
{{- $args := $container.args }}
{{- $flags := dict "webhook" "--webhook-bind-address=:" "metrics" "--metrics-bind-address=:" "health" "--health-probe-bind-address=:" }}
{{- $wake := (.Values.wake | default dict).enabled }}
{{- if $wake }}
  {{- if not $on.signals }}{{ fail "wake.enabled needs features.signals, and no watchNamespaces" }}{{ end }}
  {{- $_ := set $flags "wake" "--wake-bind-address=:" }}
  {{- $_ := set $container "ports" (append $container.ports (dict "name" "wake" "containerPort" 8082)) }}
  {{- $args = append $args $flags.wake }}
{{- end }}
{{- $taken := dict }}
{{- range $port := $container.ports }}
  {{- /* With --reuse-values, a release made by an older chart has no ports. */}}
  {{- $number := get ($.Values.ports | default dict) $port.name | default $port.containerPort | int }}
  {{- with get $taken (toString $number) }}
    {{- fail (printf "ports.%s and ports.%s are both %d" . $port.name $number) }}
  {{- end }}
  {{- $_ := set $taken (toString $number) $port.name }}
  {{- $_ := set $port "containerPort" $number }}
  {{- $flag := get $flags $port.name }}
  {{- $changed := list }}
  {{- range $args }}
    {{- if not (hasPrefix $flag .) }}
      {{- $changed = append $changed . }}
    {{- else if or (ne $port.name "webhook") (include "holdfast.watchesPods" $) }}
      {{- $changed = append $changed (print $flag $number) }}
    {{- end }}
  {{- end }}
  {{- $args = $changed }}
{{- end }}
{{- with .Values.watchNamespaces }}
  {{- $args = append $args (print "--watch-namespaces=" (join "," .)) }}
{{- end }}
{{- if .Values.certManager.enabled }}
  {{- $patch := (include "holdfast.copied" (dict "root" . "file" "cert-manager/deployment_patch.yaml") | fromYamlArray | first).spec.template.spec }}
  {{- $mounts := (first $patch.containers).volumeMounts }}
  {{- $_ := set $pod "volumes" (concat $patch.volumes $pod.volumes) }}
  {{- $_ := set $container "volumeMounts" (concat $mounts $container.volumeMounts) }}
  {{- $args = append $args (print "--webhook-cert-dir=" (first $mounts).mountPath) }}
{{- end }}
{{- $_ := set $container "args" $args }}
---
{{ toYaml $deployment }}
---
{{- $service := include "holdfast.copied" (dict "root" . "file" "manager/metrics_service.yaml") | fromYamlArray | first }}
{{- $_ := set $service.metadata "namespace" .Release.Namespace }}
{{ toYaml $service }}
{{- if $wake }}
{{- include "holdfast.print" (dict "root" . "file" "wake/service.yaml") }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "holdfast.metadata" (dict "name" "holdfast-config" "namespace" .Release.Namespace) }}
data:
  config.yaml: |
    {{- toYaml $settings | nindent 4 }}
