# A Target for each Secret with a label. The chart needs rbac.discovery={Secrets}. To add a cluster:
#
#   kubectl -n fleet create secret generic eu-1 --from-file=config=eu-1.kubeconfig
#   kubectl -n fleet label secret eu-1 example.com/cluster=true stage=canary
apiVersion: graft.dev/v1alpha1
kind: TargetDiscovery
metadata:
  name: secrets
  namespace: fleet
spec:
  from: Secrets
  key: config
  selector:
    matchLabels: {example.com/cluster: "true"}
