# Prometheus rules. The chart narrows job="graft" to its own release, and tells GraftShardHasNoLeader which shards there should be.
groups:
  - name: graft
    rules:
      - alert: GraftHasNoLeader
        # Only a leader serves this gauge.
        expr: absent(graft_built_in_target_up{job="graft"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No replica of graft is working, so nothing is applied or repaired.
          description: Look at the pods of graft's Deployment and at their logs.
      - alert: GraftShardHasNoLeader
        expr: max by (namespace, job, name) (leader_election_master_status{job="graft", name=~".+-shard-.+"}) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease {{ $labels.name }}, so that shard's Targets are not served.
          description: Look at the pods of the shard's Deployment and at their logs.
      - alert: GraftBuiltInTargetDown
        expr: min by (namespace, job) (graft_built_in_target_up{job="graft"}) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: graft cannot use its built-in target.
          description: The ResourcesApplied condition of its ManagedResources gives the cause.
      - alert: GraftTargetNotReady
        # A deleted Target stays until a window lets its Sets delete their objects.
        expr: sum by (namespace, job, reason) (graft_targets{job="graft", reason!="Connected"} unless (graft_targets{job="graft", reason="DeletionPending"} and on (namespace, job) graft_sets{job="graft", reason="OutsideWindow"} > 0)) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Targets are not ready: {{ $labels.reason }}."
          description: Run `kubectl get targets -A`.
      - alert: GraftCredentialsExpiring
        expr: sum by (namespace, job) (graft_target_credentials{job="graft", state=~"Expiring|Expired"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The credentials of {{ $value }} Targets are about to run out, or have.
          description: Run `kubectl get targets -A -o wide`. If graft is to renew them, the Target's RenewalFailed Events say why it cannot.
      - alert: GraftApplyFailing
        expr: sum by (namespace, job) (graft_managed_resources{job="graft", condition="ResourcesApplied", status="False"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} ManagedResources cannot be applied."
          description: Run `kubectl get managedresources -A`, then `graft status NAME`.
      - alert: GraftApplyStuck
        # A suspension is a wait too, and has an alert of its own.
        expr: sum by (namespace, job) (graft_managed_resources{job="graft", condition="ResourcesApplied", status="Progressing"}) > (sum by (namespace, job) (graft_managed_resource_causes{job="graft", cause="Suspension"}) or 0 * sum by (namespace, job) (graft_managed_resources{job="graft"}))
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: ManagedResources have been waiting for an hour, on a held delete, a finalizer or a dependency.
          description: Run `kubectl get managedresources -A`, then `graft status NAME`.
      - alert: GraftDeletionHeld
        expr: sum by (namespace, job) (graft_held_deletions{job="graft"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The policy protect holds {{ $value }} deletions.
          description: Run `graft status -A`, then `graft confirm NAME`, or `graft delete NAME --keep` if it was an accident.
      - alert: GraftSuspendedForLong
        expr: sum by (namespace, job) (graft_managed_resource_causes{job="graft", cause="Suspension"}) > 0
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} ManagedResources have been suspended for four hours, so drift there is not repaired."
          description: Run `graft status -A` for the reasons, and `graft resume NAME` once the edit is in the manifests.
      - alert: GraftResourcesUnhealthy
        expr: sum by (namespace, job) (graft_managed_resources{job="graft", condition="ResourcesHealthy", status="False"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} ManagedResources have an unhealthy object."
          description: Run `kubectl get managedresources -A`, then `graft status NAME`.
      - alert: GraftRolloutStopped
        expr: sum by (namespace, job, reason) (graft_sets{job="graft", reason=~"Halted|InvalidSpec|WriteFailed|CannotReadSecret|TargetMissing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} ManagedResourceSets cannot roll out: {{ $labels.reason }}."
          description: Run `kubectl get managedresourcesets -A`, then `graft status NAME`.
      - alert: GraftRolledBack
        # Unlike the counter, the gauge outlasts a restart, and stays up until someone has acted.
        expr: sum by (namespace, job) (graft_sets{job="graft", reason="RolledBack"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} ManagedResourceSets have rolled a revision back, and do not run what their spec says."
          description: Run `kubectl get managedresourcesets -A`, then `graft status NAME`. Apply a newer revision, or run `graft rollout retry NAME`.
      - alert: GraftKeepsRepairing
        expr: sum by (namespace, job) (increase(graft_drift_repairs_total{job="graft"}[10m])) > 5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Something keeps changing objects that graft manages.
          description: The Repaired and BackingOff Events name the object and the field manager.
