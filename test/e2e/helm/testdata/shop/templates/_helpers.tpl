{{- define "shop.metadata" -}}
namespace: {{ .Release.Namespace }}
labels:
  app.kubernetes.io/managed-by: {{ .Release.Service }}
  app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{/* Names of cluster-scoped objects keep releases in different namespaces apart. */}}
{{- define "shop.global" -}}
{{ .Release.Namespace }}-admission
{{- end }}

{{/* Takes the program and its ServiceAccount. */}}
{{- define "shop.job" -}}
backoffLimit: 0
template:
  spec:
    restartPolicy: Never
    serviceAccountName: {{ index . 1 }}
    containers:
    - {name: main, image: "tools:1", args: [{{ index . 0 }}]}
{{- end }}

{{- define "shop.aroundEveryChange" -}}
annotations:
  helm.sh/hook: pre-install,pre-upgrade,post-install,post-upgrade
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
