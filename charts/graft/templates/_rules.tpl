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
{{- include "graft.commonRules" . }}
{{- if not .Values.namespaces }}
{{- /* The probe of the built-in target, if that is this cluster. */}}
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [list]
{{- end }}
{{- if and .Values.rbac.fleet (ne .Values.resourceClass "*") }}
- apiGroups: [graft.dev]
  resources: [targets, managedresourcesets]
  verbs: [get, list, watch, update, patch]
- apiGroups: [graft.dev]
  resources: [targets/status, managedresourcesets/status, managedresourcesets/finalizers]
  verbs: [update, patch]
- apiGroups: [graft.dev]
  resources: [approvals, changewindows]
  verbs: [get, list, watch]
- apiGroups: [resources.gardener.cloud]
  resources: [managedresources]
  verbs: [create, delete]
- apiGroups: [""]
  resources: [secrets]
  verbs: [create, patch, delete]
{{- include "graft.discoveryRules" . }}
{{- end }}
{{- end }}

{{/* Without rbac.discovery, a TargetDiscovery gets no more than a status that names the missing right. */}}
{{- define "graft.discoveryRules" }}
- apiGroups: [graft.dev]
  resources: [targetdiscoveries]
  verbs: [get, list, watch]
- apiGroups: [graft.dev]
  resources: [targetdiscoveries/status]
  verbs: [update]
{{- if .Values.rbac.discovery }}
- apiGroups: [graft.dev]
  resources: [targets]
  verbs: [create, delete]
{{- end }}
{{- if has "ClusterAPI" (.Values.rbac.discovery | default list) }}
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters]
  verbs: [list, watch]
{{- end }}
{{- if has "ClusterProfile" (.Values.rbac.discovery | default list) }}
- apiGroups: [multicluster.x-k8s.io]
  resources: [clusterprofiles]
  verbs: [get, list, watch]
{{- end }}
{{- end }}

{{/* What a shard does there. It patches for finalizers, and lists Sets to learn what they claim. */}}
{{- define "graft.shardRules" }}
- apiGroups: [resources.gardener.cloud]
  resources: [managedresources]
  verbs: [get, list, watch, patch]
- apiGroups: [resources.gardener.cloud]
  resources: [managedresources/status]
  verbs: [update]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, patch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [graft.dev]
  resources: [targets]
  verbs: [get, list, watch, patch]
- apiGroups: [graft.dev]
  resources: [targets/status]
  verbs: [update]
- apiGroups: [graft.dev]
  resources: [managedresourcesets]
  verbs: [list]
{{- if has "ClusterProfile" (.Values.rbac.discovery | default list) }}
- apiGroups: [multicluster.x-k8s.io]
  resources: [clusterprofiles]
  verbs: [get]
{{- end }}
{{- include "graft.commonRules" . }}
{{- end }}

{{/* Without the right to its CRDs, which no Role can give, graft learns of their deletion from discovery. */}}
{{- define "graft.commonRules" }}
{{- include "graft.journalRules" . }}
{{- if not .Values.namespaces }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [managedresources.resources.gardener.cloud, managedresourcesets.graft.dev, targets.graft.dev]
  verbs: [get]
{{- end }}
{{- end }}

{{- define "graft.journalRules" }}
- apiGroups: [graft.dev]
  resources: [journalentries]
  verbs: [create, list, delete]
{{- end }}

{{/*
Takes the name of the Lease. RBAC cannot limit create by name. Nor is get limited: to take over
a Target, graft reads the Lease of its last writer, which may be a shard that the values no longer name.
*/}}
{{- define "graft.electionRules" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ quote . }}]
  verbs: [update]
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

{{/* RBAC has no pattern for names, and the right to act as any user would be that of an administrator. */}}
{{- define "graft.tenantRules" }}
- apiGroups: [""]
  resources: [users]
  resourceNames:
  {{- range .Values.tenants.namespaces }}
  - graft:tenant:{{ . }}
  {{- end }}
  verbs: [impersonate]
- apiGroups: [""]
  resources: [groups]
  resourceNames: ["graft:tenants"]
  verbs: [impersonate]
{{- end }}

{{/* What someone needs to see what a Set waits for, and to approve it. */}}
{{- define "graft.approverRules" }}
- apiGroups: [graft.dev]
  resources: [approvals]
  verbs: [get, list, watch, create, delete]
- apiGroups: [graft.dev]
  resources: [managedresourcesets, targets, changewindows]
  verbs: [get, list, watch]
- apiGroups: [resources.gardener.cloud]
  resources: [managedresources]
  verbs: [get, list, watch]
{{- end }}

{{/* Whoever may write a ChangeWindow can lift a freeze for every Set, so neither authors nor approvers do. */}}
{{- define "graft.windowEditorRules" }}
- apiGroups: [graft.dev]
  resources: [changewindows]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [graft.dev]
  resources: [managedresourcesets, targets, approvals]
  verbs: [get, list, watch]
{{- end }}
