apiVersion: v2
name: graft
description: Keeps bundles of manifests applied to Kubernetes clusters
type: application
version: 0.1.0
appVersion: v0.1.0
