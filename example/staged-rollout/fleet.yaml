# Three clusters. Give each its kubeconfig, with the credentials inline:
#
#   kubectl -n fleet create secret generic eu-1 --from-file=kubeconfig=eu-1.kubeconfig
apiVersion: v1
kind: Namespace
metadata:
  name: fleet
---
apiVersion: graft.dev/v1alpha1
kind: Target
metadata:
  name: eu-1
  namespace: fleet
  labels: {shop: "true", stage: canary}
spec:
  kubeconfigSecretRef: {name: eu-1}
  values: {region: eu-west-1, replicas: "1"}
---
apiVersion: graft.dev/v1alpha1
kind: Target
metadata:
  name: eu-2
  namespace: fleet
  labels: {shop: "true"}
spec:
  kubeconfigSecretRef: {name: eu-2}
  values: {region: eu-central-1}
---
apiVersion: graft.dev/v1alpha1
kind: Target
metadata:
  name: us-1
  namespace: fleet
  labels: {shop: "true"}
spec:
  kubeconfigSecretRef: {name: us-1}
  values: {region: us-east-1, replicas: "5"}
