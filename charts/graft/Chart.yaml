apiVersion: v2
name: graft
description: Keeps bundles of manifests applied to Kubernetes clusters
type: application
version: 0.1.0
appVersion: v0.1.0
# Tested from 1.31 to 1.37. A newer cluster is not refused.
kubeVersion: ">=1.31.0-0"
