# Each shoot has a namespace in the seed, with a Target of the class "resources".
# Give the Target its kubeconfig, with the credentials inline:
#
#   kubectl -n shoot--shop--eu create secret generic shoot-kubeconfig --from-file=kubeconfig=shoot.kubeconfig
apiVersion: v1
kind: Namespace
metadata:
  name: shoot--shop--eu
---
apiVersion: graft.dev/v1alpha1
kind: Target
metadata:
  name: shoot
  namespace: shoot--shop--eu
spec:
  class: resources
  kubeconfigSecretRef:
    name: shoot-kubeconfig
---
apiVersion: v1
kind: Secret
metadata:
  name: shoot-info
  namespace: shoot--shop--eu
stringData:
  info.yaml: |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: shoot-info
      namespace: kube-system
    data:
      project: shop
---
# Without a class it is of the class "resources", so it goes to this namespace's shoot.
apiVersion: resources.gardener.cloud/v1alpha1
kind: ManagedResource
metadata:
  name: shoot-info
  namespace: shoot--shop--eu
spec:
  secretRefs:
  - name: shoot-info
