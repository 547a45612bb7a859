# A backup of graft. It holds Secrets. Use it with 'graft restore -f FILE', and do not edit it.
---
apiVersion: graft.dev/v1alpha1
kind: Backup
namespace: fleet
time: "2026-01-01T00:00:00Z"
version: v1
---
{"kind":"Target","apiVersion":"graft.dev/v1alpha1","metadata":{"name":"eu","namespace":"fleet"},"spec":{"kubeconfigSecretRef":{"name":""},"values":{"\u003c\u003c":"=","town":"Z\U000000fcrich\U00002026 \U0001f642\r\n"}}}
---
apiVersion: v1
data:
  kubeconfig: c2VjcmV0
kind: Secret
metadata:
  name: eu
  namespace: fleet
---
apiVersion: graft.dev/v1alpha1
checksum: sha256:2e5682e7a2b7807a9fb4b607755c2ee4f952f2765b3ff6593dc1351ef8dc477b
kind: BackupEnd
