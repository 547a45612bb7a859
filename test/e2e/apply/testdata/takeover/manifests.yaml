# A bundle that another tool applied before graft. Lines marked "dropped" leave it after the takeover.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
  namespace: $NS
  labels:
    tier: front
    stale: label # dropped
data:
  currency: EUR
  stale: key # dropped
---
apiVersion: v1
kind: Secret
metadata: {name: shop, namespace: $NS}
stringData:
  user: shop
  stale: key # dropped
---
apiVersion: v1
kind: Service
metadata: {name: shop, namespace: $NS}
spec:
  type: NodePort
  selector: {app: shop}
  ports:
  - {name: http, port: 80}
  - {name: stale, port: 81} # dropped
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: shop, namespace: $NS}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop, namespace: $NS}
spec:
  replicas: 2
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      nodeSelector: {stale: selector} # dropped
      containers:
      - name: main
        image: shop:1
        env:
        - {name: MODE, value: live}
        - {name: STALE, value: entry} # dropped
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: shop, namespace: $NS}
spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: shop, namespace: $NS}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "migrate:1"}]}}}
