{{/* The name of the release's objects in its own namespace. */}}
{{- define "graft.name" -}}
{{- ternary .Release.Name (printf "%s-graft" .Release.Name) (contains "graft" .Release.Name) -}}
{{- end }}

{{/* The name of its objects elsewhere, where releases from several namespaces meet. */}}
{{- define "graft.globalName" -}}
{{ include "graft.name" . }}:{{ .Release.Namespace }}
{{- end }}

{{- define "graft.selector" -}}
app.kubernetes.io/name: graft
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "graft.labels" -}}
{{ include "graft.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* What a shard adds to the name of its Deployment, ServiceAccount and Lease. The empty shard is the main Deployment. */}}
{{- define "graft.suffix" -}}
{{ with . }}-shard-{{ . }}{{ end }}
{{- end }}

{{/* The value that extraArgs gives a flag, if any. Takes root and flag. */}}
{{- define "graft.extraArg" -}}
{{- $value := "" }}
{{- $previous := "" }}
{{- range .root.Values.extraArgs }}
{{- if eq $previous $.flag }}{{ $value = . }}{{ end }}
{{- if hasPrefix (print $.flag "=") . }}{{ $value = trimPrefix (print $.flag "=") . }}{{ end }}
{{- $previous = . }}
{{- end }}
{{- $value }}
{{- end }}

{{/* The name of a Deployment's Lease. Takes root and shard. */}}
{{- define "graft.lease" -}}
{{ include "graft.extraArg" (dict "root" .root "flag" "--leader-election-id") | default (include "graft.name" .root) }}{{ include "graft.suffix" .shard }}
{{- end }}

{{/* Takes root and shards. */}}
{{- define "graft.subjects" -}}
subjects:
{{- range .shards }}
  - kind: ServiceAccount
    name: {{ include "graft.name" $.root }}{{ include "graft.suffix" . }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- end }}
{{- end }}

{{/* A role, and its binding if there are shards. Takes root, shards, purpose, rules, and a namespace, which is empty for the whole cluster. */}}
{{- define "graft.role" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" (printf "%s:%s" (include "graft.globalName" .root) .purpose) "labels" (include "graft.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- .rules | trim | nindent 2 }}
{{- if .shards }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $metadata.name }}
{{ include "graft.subjects" . }}
{{- end }}
{{- end }}

{{/* The names of the CRDs that exist and belong to something else, such as Gardener or another release. */}}
{{- define "graft.foreignCRDs" -}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $name := ($.Files.Get $path | fromYaml).metadata.name }}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name }}
{{- $owner := .metadata.annotations | default dict }}
{{- if or (ne (get $owner "meta.helm.sh/release-name") $.Release.Name) (ne (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace) }} {{ $name }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
