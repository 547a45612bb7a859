# One graft serves a seed and all its shoots:
#
#   graft run --resource-class=seed --cluster-id='<default>'
#
# The class "seed" is the built-in target, which is the seed itself.
apiVersion: v1
kind: Namespace
metadata:
  name: garden
---
apiVersion: v1
kind: Secret
metadata:
  name: priorities
  namespace: garden
stringData:
  priorities.yaml: |
    apiVersion: scheduling.k8s.io/v1
    kind: PriorityClass
    metadata:
      name: shoot-control-plane
    value: 1000000
---
apiVersion: resources.gardener.cloud/v1alpha1
kind: ManagedResource
metadata:
  name: priorities
  namespace: garden
spec:
  class: seed
  secretRefs:
  - name: priorities
