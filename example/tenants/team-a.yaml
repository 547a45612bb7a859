# Team A borrows every cluster that is lent to it, and ships a Set to them.
apiVersion: graft.dev/v1alpha1
kind: TargetDiscovery
metadata:
  name: platform
  namespace: team-a
spec:
  from: Targets
  namespace: platform
---
apiVersion: graft.dev/v1alpha1
kind: ManagedResourceSet
metadata:
  name: shop
  namespace: team-a
spec:
  targetSelector:
    matchLabels: {env: prod}
  template:
    spec:
      secretRefs:
      - name: shop
---
apiVersion: v1
kind: Secret
metadata:
  name: shop
  namespace: team-a
stringData:
  shop.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
      namespace: team-a
    spec:
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          labels: {app: web}
        spec:
          containers:
          - name: web
            image: nginx:1.29
            env:
            - name: REGION
              value: ${graft.region}
