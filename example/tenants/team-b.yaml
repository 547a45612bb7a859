# Team B borrows the production clusters, and ships one bundle to the one named prod.
apiVersion: graft.dev/v1alpha1
kind: TargetDiscovery
metadata:
  name: platform
  namespace: team-b
spec:
  from: Targets
  namespace: platform
  selector:
    matchLabels: {env: prod}
---
apiVersion: resources.gardener.cloud/v1alpha1
kind: ManagedResource
metadata:
  name: billing
  namespace: team-b
spec:
  class: prod
  secretRefs:
  - name: billing
---
apiVersion: v1
kind: Secret
metadata:
  name: billing
  namespace: team-b
stringData:
  billing.yaml: |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: billing
      namespace: team-b
    data:
      currency: EUR
