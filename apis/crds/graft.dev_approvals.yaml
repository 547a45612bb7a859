---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: approvals.graft.dev
spec:
  group: graft.dev
  names:
    kind: Approval
    listKind: ApprovalList
    plural: approvals
    singular: approval
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.set
      name: Set
      type: string
    - jsonPath: .spec.stage
      name: Stage
      type: string
    - jsonPath: .spec.revision
      name: Revision
      type: string
    - jsonPath: .spec.ignoreWindows
      name: Ignores windows
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Approval lets one revision of a ManagedResourceSet into one stage. It answers the request
          that the Set's status shows when it is made, and no later one.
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
            description: spec says what is approved. It is immutable; to withdraw
              an Approval, delete it.
            properties:
              ignoreWindows:
                description: ignoreWindows also lets the revision past the ChangeWindows
                  of this namespace. A lender's still hold.
                type: boolean
              request:
                description: |-
                  request is the id of the stage's request. With it, the Approval cannot
                  answer a request that has replaced the one that you looked at.
                maxLength: 63
                type: string
              revision:
                description: revision is the hash that the stage's request has, as
                  in the Set's status.revision.
                maxLength: 16
                type: string
                x-kubernetes-validations:
                - message: must be the hash in the Set's status.revision, and not
                    the revision's number
                  rule: self.matches('^[0-9a-f]{16}$')
              set:
                description: set is the name of a ManagedResourceSet of this namespace.
                maxLength: 253
                minLength: 1
                type: string
              stage:
                description: stage is the name of one of its stages, or "rest".
                maxLength: 63
                minLength: 1
                type: string
            required:
            - revision
            - set
            - stage
            type: object
            x-kubernetes-validations:
            - message: 'an Approval is immutable: create another'
              rule: self == oldSelf
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
