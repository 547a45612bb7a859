# graft applies to the clusters that Targets name, and to none besides. Two shards take
# the Targets labelled graft.dev/shard=eu and =us; the main Deployment takes the rest, and the Sets.
clusterID: hub
shards: [eu, us]
replicas: 2
rbac:
  targetClusterRole: ""
policies:
  prune-limit: 50%
  # Hold whatever would empty a bundle until someone confirms it.
  protect: true
