# graft applies one namespace's ManagedResources to one remote cluster, and has only namespaced rights where it runs.
# Install it into that namespace, beside a Secret "shoot-access" with the key "kubeconfig".
namespaces: [shoot-a]
target:
  kubeconfigSecret: shoot-access
clusterID: seed-1
rbac:
  fleet: false
# The seed's own release has installed them.
crds:
  install: false
