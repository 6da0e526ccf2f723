{{- /*
To kubectl a hook is an object like any other, and this one would uninstall what was just applied. So it
is rendered only when Helm itself talks to the cluster: `helm template` looks nothing up, while a real
lookup gives a list even for a namespace that does not exist yet. Whoever installs may list these pods,
or could not grant that to the hook.
*/}}
{{- if or .Values.forceUninstallHook (lookup "v1" "Pod" .Release.Namespace "") }}
{{- /* The account and its rights exist only while the hook runs. A Job that fails stays, for its log. */}}
{{- $name := "holdfast-uninstall" }}
{{- $on := include "holdfast.features" . | fromYaml }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- include "holdfast.account" (dict "root" . "name" $name "list" "uninstall" "annotations" $hook) }}
{{- if or $on.heartbeats $on.mirrors $on.signals }}
{{- include "holdfast.binding" (dict "root" . "kind" "ClusterRole" "name" (print $name "-kinds") "role" "holdfast-kinds" "account" $name "annotations" $hook) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: {{ $name }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ $name }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "holdfast.fields" (pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName") | indent 6 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: uninstall
          {{- include "holdfast.image" . | nindent 10 }}
          args:
            - uninstall
            - --operator-namespace={{ .Release.Namespace }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
