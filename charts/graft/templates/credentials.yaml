{{- with (.Values.credentials).providers }}
{{- /* A Secret, since a plugin's environment may hold one. */}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "graft.name" $ }}-credential-providers
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "graft.labels" $ | nindent 4 }}
data:
  providers.yaml: {{ dict "providers" . | toYaml | b64enc }}
{{- end }}
