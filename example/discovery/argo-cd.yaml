# A Target for each cluster that Argo CD knows. It goes into Argo CD's namespace, and so do the Sets.
# The chart needs rbac.discovery={ArgoCD}.
apiVersion: graft.dev/v1alpha1
kind: TargetDiscovery
metadata:
  name: argo
  namespace: argocd
spec:
  from: ArgoCD
