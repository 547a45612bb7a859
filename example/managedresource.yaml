# Create this in the source cluster. graft keeps what the Secret holds applied to the target.
apiVersion: resources.gardener.cloud/v1alpha1
kind: ManagedResource
metadata:
  name: hello
  namespace: default
spec:
  secretRefs:
  - name: hello
  injectLabels:
    app.kubernetes.io/part-of: hello
