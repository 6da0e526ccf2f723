{{/* The features that are on, as YAML. A limited install runs only holds and rollouts. */}}
{{- define "holdfast.features" -}}
{{- $unlimited := empty .Values.watchNamespaces -}}
holds: {{ .Values.features.holds }}
rollouts: {{ .Values.features.rollouts }}
heartbeats: {{ and $unlimited .Values.features.heartbeats }}
machines: {{ and $unlimited .Values.features.machines }}
mirrors: {{ and $unlimited .Values.features.mirrors }}
{{- /* With --reuse-values, a release made by an older chart has no such value, and so gains no rights. */}}
signals: {{ and $unlimited (.Values.features.signals | default false) }}
{{- end }}

{{/* Not empty if the operator watches pods. Only then has it certificates and a webhook server. */}}
{{- define "holdfast.watchesPods" -}}
{{- if or .Values.features.holds .Values.features.rollouts }}true{{ end -}}
{{- end }}

{{- define "holdfast.image" -}}
{{- with .Values.image -}}
image: {{ ternary (printf "%s:%s" .repository .tag) (printf "%s@%s" .repository .digest) (empty .digest) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end -}}
{{- end }}

{{/* Those of a map's fields that are not empty. */}}
{{- define "holdfast.fields" -}}
{{- range $key, $value := . }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes name, and optionally namespace and annotations. */}}
{{- define "holdfast.metadata" -}}
metadata:
  labels:
    app.kubernetes.io/name: holdfast
  {{- include "holdfast.fields" . | indent 2 }}
{{- end }}

{{/* Takes kind, name, role, account, root, and optionally namespace and annotations. */}}
{{- define "holdfast.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
{{ include "holdfast.metadata" (pick . "name" "namespace" "annotations") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .role }}}
subjects:
  - {kind: ServiceAccount, name: {{ .account }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}

{{/* An account with one list of files/permissions.yaml. Takes root, name, list and annotations. */}}
{{- define "holdfast.account" }}
{{- $root := .root }}
{{- $watched := $root.Values.watchNamespaces }}
{{- $on := include "holdfast.features" $root | fromYaml }}
{{- $_ := set $on "unlimited" (empty $watched) }}
{{- $_ := set $on "limited" (not (empty $watched)) }}
{{- $places := dict "cluster" (list "") "own" (list $root.Release.Namespace) "watched" ($watched | default (list "")) }}
{{- $_ := set $places "default" (ternary (list "default") list $on.limited) }}
{{- $rules := dict }}
{{- range get ($root.Files.Get "files/permissions.yaml" | fromYaml) .list }}
  {{- $given := empty .when }}
  {{- range .when }}{{ $given = or $given (get $on .) }}{{ end }}
  {{- if $given }}
    {{- $rule := dict "apiGroups" (list .group) "resources" .resources "verbs" .verbs }}
    {{- with .names }}{{ $_ := set $rule "resourceNames" . }}{{ end }}
    {{- range get $places .scope }}
      {{- $_ := set $rules . (append (get $rules . | default list) $rule) }}
    {{- end }}
  {{- end }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "holdfast.metadata" (dict "name" .name "namespace" $root.Release.Namespace "annotations" .annotations) }}
{{- range $namespace, $list := $rules }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "holdfast.metadata" (dict "name" $.name "namespace" $namespace "annotations" $.annotations) }}
rules:
{{ toYaml $list }}
{{- include "holdfast.binding" (dict "root" $root "kind" $kind "name" $.name "role" $.name "account" $.name "namespace" $namespace "annotations" $.annotations) }}
{{- end }}
{{- end }}

{{/* The manifests of a file that `make generate` copied, moved to the release's namespace. Takes root and file. */}}
{{- define "holdfast.copied" -}}
{{- $namespace := .root.Release.Namespace }}
{{- $text := .root.Files.Get (print "files/generated/" .file) | required (print .file " is missing: run make generate") }}
{{- $text = $text | replace "namespace: holdfast-system" (print "namespace: " (quote $namespace)) | replace "holdfast-system" $namespace }}
{{- $manifests := list }}
{{- range regexSplit "(?m)^---$" $text -1 }}
  {{- with fromYaml . }}
    {{- $manifests = append $manifests (merge . (dict "metadata" (dict "labels" (dict "app.kubernetes.io/name" "holdfast")))) }}
  {{- end }}
{{- end }}
{{- toYaml $manifests }}
{{- end }}

{{/* The same, printed as they are. */}}
{{- define "holdfast.print" }}
{{- range include "holdfast.copied" . | fromYamlArray }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
