# The migration deletes itself as soon as it has ended. Its ServiceAccount has no delete policy, and so stays.
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  {{- include "shop.metadata" . | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,pre-upgrade
    helm.sh/hook-weight: "10"
spec:
  {{- if eq .Values.migration "succeed" }}
  ttlSecondsAfterFinished: 0
  {{- end }}
  {{- include "shop.job" (list .Values.migration "migrator") | nindent 2 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: migrator
  {{- include "shop.metadata" . | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,pre-upgrade
    helm.sh/hook-weight: "9"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: drain
  {{- include "shop.metadata" . | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  {{- include "shop.job" (list "succeed" "default") | nindent 2 }}
---
apiVersion: v1
kind: Pod
metadata:
  name: connection-test
  {{- include "shop.metadata" . | nindent 2 }}
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  containers: [{name: main, image: "tools:1"}]
