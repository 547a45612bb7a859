# The platform team lends a cluster to two teams, and ships what each may do there. Give it its kubeconfig:
#
#   kubectl -n platform create secret generic prod --from-file=kubeconfig=prod.kubeconfig
apiVersion: graft.dev/v1alpha1
kind: Target
metadata:
  name: prod
  namespace: platform
  labels: {env: prod}
spec:
  kubeconfigSecretRef: {name: prod}
  values: {region: eu-west-1}
  tenants: [team-a, team-b]
---
apiVersion: graft.dev/v1alpha1
kind: ManagedResourceSet
metadata:
  name: tenant-rights
  namespace: platform
spec:
  targetSelector: {}
  template:
    metadata:
      annotations:
        graft.dev/protect: "true"
    spec:
      secretRefs:
      - name: tenant-rights
---
apiVersion: v1
kind: Secret
metadata:
  name: tenant-rights
  namespace: platform
stringData:
  rights.yaml: |
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata:
      name: graft-tenant
    rules:
    - apiGroups: [""]
      resources: [configmaps, secrets, services]
      verbs: [get, list, watch, create, update, patch, delete]
    - apiGroups: [apps]
      resources: [deployments]
      verbs: [get, list, watch, create, update, patch, delete]
    # What graft reads to keep an autoscaler's replicas, and to judge health.
    - apiGroups: [autoscaling]
      resources: [horizontalpodautoscalers]
      verbs: [list]
    - apiGroups: [""]
      resources: [pods, events]
      verbs: [list, watch]
    ---
    apiVersion: v1
    kind: Namespace
    metadata:
      name: team-a
      # Whoever may run a privileged pod owns the node, whatever RBAC says.
      labels: {pod-security.kubernetes.io/enforce: baseline}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata:
      name: graft-tenant
      namespace: team-a
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: graft-tenant}
    subjects:
    - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "graft:tenant:team-a"}
    ---
    apiVersion: v1
    kind: Namespace
    metadata:
      name: team-b
      # Whoever may run a privileged pod owns the node, whatever RBAC says.
      labels: {pod-security.kubernetes.io/enforce: baseline}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata:
      name: graft-tenant
      namespace: team-b
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: graft-tenant}
    subjects:
    - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "graft:tenant:team-b"}
