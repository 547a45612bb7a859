# The platform team applies this to the cluster that graft runs in. It says who may write bundles where.
apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: graft-author
rules:
- apiGroups: [resources.gardener.cloud]
  resources: [managedresources]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [graft.dev]
  resources: [managedresourcesets, targetdiscoveries]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [graft.dev]
  resources: [targets, journalentries, approvals, changewindows]
  verbs: [get, list, watch]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [get, list, watch]
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: graft-author
  namespace: team-a
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: graft-author}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: team-a}
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-b
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: graft-author
  namespace: team-b
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: graft-author}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: team-b}
