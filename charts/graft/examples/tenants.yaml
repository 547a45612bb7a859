# A hub for a platform team and two tenants; see example/tenants.
clusterID: hub
tenants:
  enabled: true
  trustedNamespaces: [platform]
  namespaces: [team-a, team-b]
rbac:
  discovery: [Targets]
  # graft applies nothing to the hub under its own name.
  targetClusterRole: ""
