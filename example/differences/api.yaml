apiVersion: v1
kind: Secret
metadata:
  name: api
  namespace: fleet
stringData:
  api.yaml: |
    apiVersion: v1
    kind: Namespace
    metadata:
      name: api
    ---
    apiVersion: v1
    kind: Secret
    metadata:
      name: database
      namespace: api
    stringData:
      url: postgres://api:${graft.secret.password}@db.${graft.target}.example/api
    ---
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: api
      namespace: api
    spec:
      replicas: 3
      selector:
        matchLabels: {app: api}
      template:
        metadata:
          labels: {app: api}
        spec:
          containers:
          - name: api
            image: nginx:1.29
            envFrom:
            - secretRef: {name: database}
    ---
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata:
      name: api
      namespace: api
    spec:
      minAvailable: 2
      selector:
        matchLabels: {app: api}
---
apiVersion: graft.dev/v1alpha1
kind: ManagedResourceSet
metadata:
  name: api
  namespace: fleet
spec:
  targetSelector:
    matchLabels: {api: "true"}
  template:
    spec:
      secretRefs:
      - name: api
  patches:
  # A small cluster runs one replica, which a budget would keep from being drained.
  - targetSelector: {matchLabels: {size: small}}
    object: {kind: Deployment, name: api}
    json: [{op: replace, path: /spec/replicas, value: 1}]
  - targetSelector: {matchLabels: {size: small}}
    object: {kind: PodDisruptionBudget}
    omit: true
  - targetSelector: {matchLabels: {size: large}}
    object: {kind: Deployment, name: api}
    merge:
      spec:
        template:
          spec:
            containers:
            - name: api
              resources: {requests: {cpu: "2"}}
