# Two clusters that differ. Give each its kubeconfig and its password:
#
#   kubectl -n fleet create secret generic edge-1 --from-file=kubeconfig=edge-1.kubeconfig
#   kubectl -n fleet create secret generic edge-1-values --from-literal=password="$(openssl rand -hex 16)"
apiVersion: graft.dev/v1alpha1
kind: Target
metadata:
  name: edge-1
  namespace: fleet
  labels: {api: "true", size: small}
spec:
  kubeconfigSecretRef: {name: edge-1}
  secretValuesRef: {name: edge-1-values}
---
apiVersion: graft.dev/v1alpha1
kind: Target
metadata:
  name: core-1
  namespace: fleet
  labels: {api: "true", size: large}
spec:
  kubeconfigSecretRef: {name: core-1}
  secretValuesRef: {name: core-1-values}
