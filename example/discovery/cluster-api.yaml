# A Target for each production Cluster in the namespace fleet, from the moment its control plane is initialized.
# The chart needs rbac.discovery={ClusterAPI}.
apiVersion: graft.dev/v1alpha1
kind: TargetDiscovery
metadata:
  name: capi
  namespace: fleet
spec:
  from: ClusterAPI
  selector:
    matchLabels: {env: prod}
  template:
    labels: {team: platform}
    values: {tier: prod}
    valuesFromLabels: {region: topology.kubernetes.io/region}
