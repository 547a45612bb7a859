{{- if .Values.rbac.create }}
{{- range .Values.namespaces | default (list "") }}
{{- include "graft.role" (dict "root" $ "namespace" . "purpose" "source" "rules" (include "graft.sourceRules" $)) }}
{{- end }}
{{- include "graft.role" (dict "root" . "namespace" .Release.Namespace "purpose" "election" "rules" (include "graft.electionRules" .)) }}
{{- with include "graft.identityRules" . }}
{{- include "graft.role" (dict "root" $ "namespace" "kube-system" "purpose" "identity" "rules" .) }}
{{- end }}
{{- if and .Values.rbac.targetClusterRole (not .Values.target.kubeconfigSecret) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- /* roleRef is immutable, so another role needs a binding of another name. */}}
  name: {{ include "graft.globalName" . }}:target:{{ .Values.rbac.targetClusterRole }}
  labels: {{- include "graft.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Values.rbac.targetClusterRole | quote }}
{{ include "graft.subjects" . }}
{{- end }}
{{- end }}
