---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: journalentries.graft.dev
spec:
  group: graft.dev
  names:
    kind: JournalEntry
    listKind: JournalEntryList
    plural: journalentries
    singular: journalentry
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.managedResource.name
      name: ManagedResource
      type: string
    - jsonPath: .spec.target
      name: Target
      type: string
    - description: That of the first object.
      jsonPath: .spec.objects[0].action
      name: Action
      type: string
    - description: That of the first object.
      jsonPath: .spec.objects[0].cause
      name: Cause
      type: string
    - jsonPath: .spec.time
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          JournalEntry records that graft was about to delete, recreate, release or adopt
          objects, or to roll a Target back. It is stored before the act, so it is an intent: the act may have failed.
          It has no owner, and outlives the ManagedResource.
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
            description: spec says what graft was about to do, where and why. It is
              immutable.
            properties:
              author:
                description: author is who last changed the ManagedResource, as graft
                  apply claims it.
                type: string
              checksum:
                description: checksum is that of the bundle being applied, or else
                  of the last that was.
                type: string
              clusterUID:
                description: clusterUID is the UID of the cluster's kube-system Namespace,
                  if it is known.
                type: string
              managedResource:
                description: managedResource is the one whose objects these are. It
                  is unset for the garbage collector.
                properties:
                  name:
                    description: name is its name.
                    type: string
                  namespace:
                    description: namespace is its namespace.
                    type: string
                  uid:
                    description: uid tells it from others that have had that name.
                    type: string
                required:
                - name
                - namespace
                type: object
              objects:
                description: objects are those concerned.
                items:
                  description: JournalObject is what was about to happen to one object.
                  properties:
                    action:
                      description: action is Delete, Recreate, Release, Adopt or Abandon.
                      type: string
                    apiVersion:
                      description: apiVersion is the object's group and version.
                      type: string
                    cause:
                      description: cause says why, as one word for programs.
                      type: string
                    kind:
                      description: kind is its kind.
                      type: string
                    name:
                      description: name is its name.
                      type: string
                    namespace:
                      description: namespace is empty for a cluster-scoped object.
                      type: string
                    uid:
                      description: uid tells it from others that have had that name.
                      type: string
                  required:
                  - action
                  - apiVersion
                  - cause
                  - kind
                  - name
                  - uid
                  type: object
                maxItems: 1000
                type: array
              revision:
                description: revision is the hash of the Set's revision that the child
                  was at.
                type: string
              rollback:
                description: rollback is set, in place of objects, where a Set takes
                  the child back from its revision.
                properties:
                  message:
                    description: message is the failure that led to it, for people.
                    type: string
                  time:
                    description: time is when it was made.
                    format: date-time
                    type: string
                  toRevision:
                    description: toRevision is the hash of the revision that the Targets
                      go back to.
                    type: string
                required:
                - message
                - time
                - toRevision
                type: object
              set:
                description: set is the ManagedResourceSet of which it is a child,
                  if any.
                type: string
              target:
                description: target is the Target's name. It is empty for the built-in
                  target.
                type: string
              time:
                description: time is when graft decided.
                format: date-time
                type: string
            required:
            - time
            type: object
            x-kubernetes-validations:
            - message: a JournalEntry is immutable
              rule: self == oldSelf
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
