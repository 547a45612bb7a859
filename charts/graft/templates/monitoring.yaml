{{- $name := include "graft.name" . }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" (merge (include "graft.labels" . | fromYaml) .Values.monitoring.labels) }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "graft.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
{{- $release := printf `job=%q, namespace=%q` $name .Release.Namespace }}
{{- $spec := .Files.Get "files/alerts.yaml" | replace `job="graft"` $release | fromYaml }}
{{- /* A shard without a running pod serves no metric, so only the values can tell that it is missing. */}}
{{- range $rule := (first $spec.groups).rules }}
{{- if eq $rule.alert "GraftShardHasNoLeader" }}
{{- range $.Values.shards }}
{{- $lease := include "graft.lease" (dict "root" $ "shard" .) }}
{{- $_ := set $rule "expr" (printf "%s or absent(leader_election_master_status{%s, name=%q})" $rule.expr $release $lease) }}
{{- end }}
{{- end }}
{{- end }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (dict "name" (printf "%s-dashboard" $name)) $metadata (dict "labels" (dict "grafana_dashboard" "1")) | toYaml | nindent 2 }}
data:
  graft.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
