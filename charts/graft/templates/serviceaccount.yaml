apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "graft.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "graft.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
