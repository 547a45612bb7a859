# graft applies the ManagedResources of class "seed", in every namespace, to the cluster that it runs in.
resourceClass: seed
clusterID: <default>
replicas: 2
