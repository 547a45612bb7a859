# Plain manifests for many clusters: graft apply web -f example/manifests/web.yaml --selector ''
# Each Target fills in its own value of region.
apiVersion: v1
kind: Namespace
metadata:
  name: web
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: web
spec:
  replicas: 2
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
