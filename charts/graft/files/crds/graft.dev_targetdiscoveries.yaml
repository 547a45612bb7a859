---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: targetdiscoveries.graft.dev
spec:
  group: graft.dev
  names:
    categories:
    - graft
    kind: TargetDiscovery
    listKind: TargetDiscoveryList
    plural: targetdiscoveries
    singular: targetdiscovery
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.from
      name: From
      type: string
    - jsonPath: .status.targets
      name: Targets
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          TargetDiscovery keeps one Target for each cluster of an inventory. It never deletes
          a workload: when a Target of its goes, the objects in that cluster are released.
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
            description: spec says which entries of which inventory become Targets.
            properties:
              from:
                description: |-
                  from is the inventory: Cluster API's Clusters, Argo CD's cluster Secrets, ClusterProfiles or Secrets
                  that hold a kubeconfig, all of this namespace; or the Targets that another namespace lends to this one.
                enum:
                - ClusterAPI
                - ArgoCD
                - ClusterProfile
                - Secrets
                - Targets
                type: string
              key:
                description: key is, for Secrets, the key that holds the kubeconfig.
                  When unset, it is "kubeconfig", or failing that "value".
                maxLength: 253
                pattern: ^[-._a-zA-Z0-9]+$
                type: string
              namespace:
                description: namespace is, for Targets, the namespace that lends them.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              selector:
                description: selector picks entries by their labels. When unset, it
                  picks all. Secrets needs one.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              template:
                description: template is what each Target gets besides its entry's
                  name and labels.
                properties:
                  labels:
                    additionalProperties:
                      type: string
                    description: labels are added to the entry's, and win over them.
                    type: object
                  values:
                    additionalProperties:
                      type: string
                    description: values are the Target's spec.values.
                    maxProperties: 128
                    type: object
                    x-kubernetes-validations:
                    - message: 'the key target is reserved: it holds the Target''s
                        name'
                      rule: '!(''target'' in self)'
                  valuesFromLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      valuesFromLabels maps the key of a value to the label that holds it. Where the
                      label is missing, the key has what values gives it, or is not set.
                    maxProperties: 128
                    type: object
                    x-kubernetes-validations:
                    - message: 'the key target is reserved: it holds the Target''s
                        name'
                      rule: '!(''target'' in self)'
                type: object
            required:
            - from
            type: object
            x-kubernetes-validations:
            - message: 'key is only for from: Secrets'
              rule: '!has(self.key) || self.from == ''Secrets'''
            - message: 'from: Targets needs namespace, and the others read only their
                own'
              rule: has(self.__namespace__) == (self.from == 'Targets')
            - message: 'from: Secrets needs a selector, or every Secret would count
                as a cluster'
              rule: self.from != 'Secrets' || has(self.selector) && (has(self.selector.matchLabels)
                && size(self.selector.matchLabels) > 0 || has(self.selector.matchExpressions)
                && size(self.selector.matchExpressions) > 0)
          status:
            description: status says what was found.
            properties:
              conditions:
                description: conditions holds Ready, which is False when the inventory
                  cannot be read or an entry needs attention.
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
              notices:
                description: notices names the first 20 entries that wait or need
                  attention, the latter first.
                items:
                  description: Notice is what there is to say about one entry of an
                    inventory.
                  properties:
                    message:
                      description: message says what happened, and what to do.
                      type: string
                    reason:
                      description: reason is Waiting, which needs no attention; or
                        NameTaken, DuplicateCluster or WriteFailed.
                      type: string
                    target:
                      description: target is the name that the entry's Target has,
                        or would have.
                      type: string
                  required:
                  - message
                  - reason
                  - target
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              targets:
                description: targets is the number of entries that have their Target.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
