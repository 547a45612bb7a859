# All that 'graft plan --stored' needs in the namespace of a bundle. It allows no write, and no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: graft-review
rules:
- apiGroups: [resources.gardener.cloud]
  resources: [managedresources]
  verbs: [get, list]
- apiGroups: [graft.dev]
  resources: [managedresourcesets, targets]
  verbs: [get, list]
