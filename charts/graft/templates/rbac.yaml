{{- if .Values.rbac.create }}
{{- $main := list "" }}
{{- $all := concat $main .Values.shards }}
{{- range .Values.namespaces | default (list "") }}
{{- include "graft.role" (dict "root" $ "shards" $main "namespace" . "purpose" "source" "rules" (include "graft.sourceRules" $)) }}
{{- if $.Values.shards }}
{{- include "graft.role" (dict "root" $ "shards" $.Values.shards "namespace" . "purpose" "shards" "rules" (include "graft.shardRules" $)) }}
{{- end }}
{{- if and $.Values.rbac.fleet (ne $.Values.resourceClass "*") }}
{{- /* These are for people, so the chart neither binds nor aggregates them. */}}
{{- include "graft.role" (dict "root" $ "namespace" . "purpose" "approver" "rules" (include "graft.approverRules" $)) }}
{{- include "graft.role" (dict "root" $ "namespace" . "purpose" "window-editor" "rules" (include "graft.windowEditorRules" $)) }}
{{- end }}
{{- end }}
{{- $leaseNamespace := include "graft.extraArg" (dict "root" . "flag" "--leader-election-namespace") | default .Release.Namespace }}
{{- if .Values.namespaces }}
{{- include "graft.role" (dict "root" . "shards" $all "namespace" $leaseNamespace "purpose" "journal" "rules" (include "graft.journalRules" .)) }}
{{- end }}
{{- range $all }}
{{- $rules := include "graft.electionRules" (include "graft.lease" (dict "root" $ "shard" .)) }}
{{- include "graft.role" (dict "root" $ "shards" (list .) "namespace" $leaseNamespace "purpose" (print "election" (include "graft.suffix" .)) "rules" $rules) }}
{{- end }}
{{- with include "graft.identityRules" . }}
{{- include "graft.role" (dict "root" $ "shards" $all "namespace" "kube-system" "purpose" "identity" "rules" .) }}
{{- end }}
{{- if and (.Values.tenants).namespaces (not .Values.target.kubeconfigSecret) }}
{{- include "graft.role" (dict "root" . "shards" $main "namespace" "" "purpose" "tenants" "rules" (include "graft.tenantRules" .)) }}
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
{{ include "graft.subjects" (dict "root" . "shards" $main) }}
{{- end }}
{{- end }}
