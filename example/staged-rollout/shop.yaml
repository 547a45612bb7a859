# Editing this Secret starts a rollout: the canary, ten minutes of soak, then the others two at a time.
apiVersion: v1
kind: Secret
metadata:
  name: shop
  namespace: fleet
stringData:
  shop.yaml: |
    apiVersion: v1
    kind: Namespace
    metadata:
      name: shop
    ---
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
      namespace: shop
    spec:
      replicas: ${graft.replicas:json}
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
            - name: LOCATION
              value: ${graft.target} in ${graft.region}
---
apiVersion: graft.dev/v1alpha1
kind: ManagedResourceSet
metadata:
  name: shop
  namespace: fleet
spec:
  targetSelector:
    matchLabels: {shop: "true"}
  template:
    metadata:
      annotations:
        # For the Targets that have no value of their own.
        graft.dev/values: '{"replicas": "3"}'
    spec:
      secretRefs:
      - name: shop
  whenDeselected: Keep
  rollout:
    stages:
    - name: canary
      selector:
        matchLabels: {stage: canary}
      soak: 10m
    - name: production
      maxConcurrent: 2
    progressDeadline: 5m
    maxFailures: 0
