# status.resources as clusters hold it. Every later graft has to read this file:
# add entries to it, and never change one.
- apiVersion: v1
  kind: ConfigMap
  namespace: shop
  name: by-gardener
  labels: {resources.gardener.cloud/managed-by: gardener}
  annotations: {note: kept}
- apiVersion: v1
  kind: ConfigMap
  namespace: shop
  name: dropped
  annotations: {graft.dev/applied: AAAAAAAAAAA.BBBBBBBBBBB, graft.dev/state: leaving}
- apiVersion: v1
  kind: Namespace
  name: shop
  annotations: {graft.dev/state: release}
- apiVersion: v1
  kind: Secret
  namespace: shop
  name: joining
  annotations: {graft.dev/applied: CCCCCCCCCCC., graft.dev/state: pending}
- apiVersion: apps/v1
  kind: Deployment
  namespace: shop
  name: web
  labels: {app: web}
  annotations: {graft.dev/applied: DDDDDDDDDDD.EEEEEEEEEEE, graft.dev/dropped-fields: "spec.colour,spec.size", note: kept}
- apiVersion: batch/v1
  kind: Job
  namespace: shop
  name: migrate
  annotations: {graft.dev/applied: FFFFFFFFFFF.GGGGGGGGGGG, graft.dev/state: done}
- apiVersion: batch/v1
  kind: Job
  namespace: shop
  name: seed
  annotations: {graft.dev/applied: HHHHHHHHHHH.IIIIIIIIIII, graft.dev/state: failed}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  name: system:shop
