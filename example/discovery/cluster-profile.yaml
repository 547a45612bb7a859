# A Target for each ClusterProfile of one cluster manager. A profile holds no credentials: it names a
# plugin, which has to be among graft's --credential-providers. The chart needs rbac.discovery={ClusterProfile}.
apiVersion: graft.dev/v1alpha1
kind: TargetDiscovery
metadata:
  name: profiles
  namespace: fleet
spec:
  from: ClusterProfile
  selector:
    matchLabels: {x-k8s.io/cluster-manager: open-cluster-management}
