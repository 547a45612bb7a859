{{/* What graft does in each namespace that it serves. */}}
{{- define "graft.sourceRules" }}
- apiGroups: [resources.gardener.cloud]
  resources: [managedresources]
  verbs: [get, list, watch, update, patch]
- apiGroups: [resources.gardener.cloud]
  resources: [managedresources/status]
  verbs: [update, patch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
{{- if and .Values.rbac.fleet (ne .Values.resourceClass "*") }}
- apiGroups: [graft.dev]
  resources: [targets, managedresourcesets]
  verbs: [get, list, watch, update, patch]
- apiGroups: [graft.dev]
  resources: [targets/status, managedresourcesets/status, managedresourcesets/finalizers]
  verbs: [update, patch]
- apiGroups: [resources.gardener.cloud]
  resources: [managedresources]
  verbs: [create, delete]
- apiGroups: [""]
  resources: [secrets]
  verbs: [create, patch, delete]
{{- end }}
{{- end }}

{{- define "graft.electionRules" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
{{- end }}

{{/* What graft reads in kube-system: the cluster id, and the UID that tells when a Target is this very cluster. */}}
{{- define "graft.identityRules" }}
{{- if has .Values.clusterID (list "<cluster>" "<default>") }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-identity]
  verbs: [get]
{{- end }}
{{- if .Values.rbac.fleet }}
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
{{- end }}
{{- end }}
