{{- /* These are templates because Helm never upgrades what is in a chart's crds folder. */}}
{{- if .Values.crds.install }}
{{- $foreign := include "graft.foreignCRDs" . | splitList " " }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if not (has $crd.metadata.name $foreign) }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
