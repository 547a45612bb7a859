# No image is published. Build one as docs/install.md describes, and name it here.
image:
  repository: graft
  # If empty, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# The id of this cluster in each stamp: empty; a name; "<cluster>" to read it from
# ConfigMap kube-system/cluster-identity; or "<default>" to do so only if that exists.
clusterID: ""
# The class that is applied to the built-in target. "*" is every class, and turns Targets and Sets off.
resourceClass: resources
# Serve only these namespaces, with Roles in place of a ClusterRole. They must exist. If empty, all.
namespaces: []

# The built-in target. Without a Secret, it is the cluster that graft runs in.
target:
  # A Secret in the release's namespace. All its keys are mounted side by side.
  kubeconfigSecret: ""
  kubeconfigKey: kubeconfig

# The exec plugins with which Targets may log in. See docs/credentials.md.
credentials:
  # The list of --credential-providers.
  providers: []
  # Init containers, each {name, image, command}, that copy plugins into /plugins.
  plugins: []
  # Added to graft's environment, which plugins inherit. Entries are a container's, so valueFrom works.
  env: []

# One more Deployment for each name, serving the Targets labelled graft.dev/shard=<name>.
shards: []

# See docs/tenants.md.
tenants:
  # Apply the bundles of each namespace that is not trusted as the user graft:tenant:<namespace>.
  enabled: false
  # The namespaces that keep graft's own rights, and whose Targets may have credentials.
  trustedNamespaces: []
  # The tenants that graft may act as in the cluster it runs in. With cluster-admin as
  # rbac.targetClusterRole it may act as any, and this can stay empty.
  namespaces: []

# The default of each policy, by the name of its flag, such as {cascade: allow, prune-limit: 25%}.
policies: {}
# Further flags of `graft run`, such as --sync-period=5m. See docs/flags.md.
extraArgs: []

crds:
  # Install the CRDs and keep them current. One that this release does not own is left as it is.
  install: true

rbac:
  # If false, all Deployments share one ServiceAccount, which you bind yourself.
  create: true
  # Grant what Targets and Sets need, which includes writing Secrets. Also makes the roles for those
  # who approve rollouts and who write ChangeWindows, and binds them to nobody.
  fleet: true
  # The inventories that TargetDiscoveries may read: any of ClusterAPI, ArgoCD, ClusterProfile, Secrets
  # and Targets. Naming one also lets graft create and delete Targets.
  discovery: []
  # The ClusterRole with which graft applies to the cluster it runs in. Whoever may write a ManagedResource
  # acts with it, unless they are a tenant. If empty, or with target.kubeconfigSecret, none is bound.
  targetClusterRole: cluster-admin

serviceAccount:
  # Of the main Deployment's ServiceAccount, and of each shard's.
  annotations: {}

# Of each Deployment. One replica works, and the others stand by.
replicas: 1
podDisruptionBudget:
  # Lets one replica of each Deployment be evicted at a time.
  enabled: true

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap labelled for Grafana's dashboard sidecar.
  dashboard: false
  # Added to all three, for the selectors that find them.
  labels: {}

resources:
  # Enough for about 100 Targets: see docs/performance.md.
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    # graft reads this, and lets decoded bundles take half. Enough for about 1,000 Targets.
    memory: 1Gi
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
