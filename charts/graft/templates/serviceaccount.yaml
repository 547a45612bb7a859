{{- /* Without rbac.create the user binds one ServiceAccount, which the shards then share. */}}
{{- range prepend (ternary .Values.shards list .Values.rbac.create) "" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "graft.name" $ }}{{ include "graft.suffix" . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "graft.labels" $ | nindent 4 }}
  {{- with $.Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
