---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: targets.graft.dev
spec:
  group: graft.dev
  names:
    categories:
    - graft
    kind: Target
    listKind: TargetList
    plural: targets
    singular: target
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: The class of the ManagedResources that go to this cluster.
      jsonPath: .status.class
      name: Class
      type: string
    - description: Whether graft can work in the cluster.
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - description: The cluster's Kubernetes version.
      jsonPath: .status.version
      name: Version
      type: string
    - description: The shard that writes to the cluster.
      jsonPath: .status.writer.shard
      name: Shard
      priority: 1
      type: string
    - description: The pinned identity.
      jsonPath: .status.clusterUID
      name: Cluster
      priority: 1
      type: string
    - description: When the credentials run out.
      jsonPath: .status.credentialsExpire
      name: Expires
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Target is a cluster. It serves the ManagedResources of its namespace that
          have its class, and ManagedResourceSets select it by its labels.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec says how to reach the cluster.
            properties:
              class:
                description: |-
                  class is the spec.class of the ManagedResources that go to this cluster.
                  It is immutable, and only the first Target of a class in a namespace is
                  served. When unset, it is the Target's name.
                maxLength: 37
                pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                type: string
              kubeconfigSecretRef:
                description: |-
                  kubeconfigSecretRef names the Secret, in this namespace, that holds the
                  kubeconfig. Auth providers and file paths are refused, and so is exec unless
                  graft's --credential-providers allows it. New credentials for the same cluster take effect at once.
                properties:
                  from:
                    description: |-
                      from says that name is no Secret with a kubeconfig, but Argo CD's cluster Secret, a
                      ClusterProfile, or a Target that another namespace lends. A TargetDiscovery sets it.
                    enum:
                    - ArgoCD
                    - ClusterProfile
                    - Targets
                    type: string
                  key:
                    description: |-
                      key is the key in the Secret. When unset, it is "kubeconfig", or failing
                      that "value", which Cluster API writes.
                    maxLength: 253
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                  name:
                    description: name is the Secret's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: 'namespace is that of the lent Target. It counts
                      only with from: Targets.'
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              paused:
                description: paused stops every request to the cluster. On a discovered
                  Target it follows the entry.
                type: boolean
              secretValuesRef:
                description: |-
                  secretValuesRef names a Secret, in this namespace, whose keys fill
                  ${graft.secret.KEY} in the Secrets of every ManagedResourceSet that selects
                  this Target. Changing its data is a rollout of the Sets that use it.
                properties:
                  name:
                    description: name is the Secret's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              tenants:
                description: |-
                  tenants are the namespaces that may borrow this Target. Their bundles go over its connection
                  as the user graft:tenant:<namespace>. Removing one stops its work, and deletes nothing.
                  A borrowed Target cannot be lent on.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 1000
                type: array
                x-kubernetes-list-type: set
              values:
                additionalProperties:
                  type: string
                description: |-
                  values fill ${graft.KEY} in the manifests of every ManagedResourceSet that
                  selects this Target. Changing one is a rollout. The key "target" is always
                  there, and holds the Target's name.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - message: 'the key target is reserved: it holds the Target''s name'
                  rule: '!(''target'' in self)'
            required:
            - kubeconfigSecretRef
            type: object
          status:
            description: status says which cluster it is, and whether graft can work
              in it.
            properties:
              class:
                description: 'class is the class in effect: spec.class, or the name.'
                type: string
              clusterUID:
                description: |-
                  clusterUID is the UID of the cluster's kube-system Namespace, pinned at the
                  first contact. A kubeconfig that leads elsewhere stops all work until the
                  annotation graft.dev/accept-cluster names the new UID.
                type: string
              conditions:
                description: conditions holds Ready, with the cause when graft cannot
                  work in the cluster.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              credentialsExpire:
                description: |-
                  credentialsExpire is when the token or client certificate in use runs out. It
                  moves with each renewal, and is unset if the credentials name no end.
                format: date-time
                type: string
              observedInputs:
                description: |-
                  observedInputs names the generation, and the version of the kubeconfig's Secret,
                  that Ready is about. It is empty for a Target that is refused whatever its Secret holds.
                type: string
              version:
                description: version is the Kubernetes version that the cluster last
                  reported.
                type: string
              writer:
                description: |-
                  writer is the one graft that may write to the cluster. Another waits until
                  it lets go or its Lease expires.
                properties:
                  lease:
                    description: lease is the namespace/name of its Lease. It is empty
                      without leader election.
                    type: string
                  shard:
                    description: shard is its --shard. It is empty for the graft without
                      one.
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'a name of more than 37 characters cannot be the class: set spec.class'
          rule: has(self.spec.class) || size(self.metadata.name) <= 37
        - message: 'spec.class is immutable: create another Target'
          rule: '(has(self.spec.class) ? self.spec.class : self.metadata.name) ==
            (has(oldSelf.spec.class) ? oldSelf.spec.class : self.metadata.name)'
    served: true
    storage: true
    subresources:
      status: {}
