# The bundle. Each key holds any number of manifests, and may have any name.
apiVersion: v1
kind: Secret
metadata:
  name: hello
  namespace: default
stringData:
  namespace.yaml: |
    apiVersion: v1
    kind: Namespace
    metadata:
      name: hello
  greeting.yaml: |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: greeting
      namespace: hello
    data:
      text: Hello, world
  banner.yaml: |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: banner
      namespace: hello
    data:
      text: Opening soon
