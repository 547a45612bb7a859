---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: managedresources.resources.gardener.cloud
spec:
  group: resources.gardener.cloud
  names:
    kind: ManagedResource
    listKind: ManagedResourceList
    plural: managedresources
    shortNames:
    - mr
    singular: managedresource
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: The class, which picks the target cluster.
      jsonPath: .spec.class
      name: Class
      type: string
    - description: Whether every object is applied.
      jsonPath: .status.conditions[?(@.type=="ResourcesApplied")].status
      name: Applied
      type: string
    - description: Whether every object is healthy.
      jsonPath: .status.conditions[?(@.type=="ResourcesHealthy")].status
      name: Healthy
      type: string
    - description: Whether an object is still rolling out.
      jsonPath: .status.conditions[?(@.type=="ResourcesProgressing")].status
      name: Progressing
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ManagedResource keeps the manifests in a list of Secrets applied
          to a cluster.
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
            description: spec says what to apply, and where.
            properties:
              class:
                description: |-
                  class picks the target cluster. Changing it empties the old cluster first,
                  unless keepObjects is set. When unset or empty, it is "resources".
                type: string
              deletePersistentVolumeClaims:
                description: |-
                  deletePersistentVolumeClaims deletes a StatefulSet's claims together with
                  it. When unset, they stay.
                type: boolean
              equivalences:
                description: |-
                  equivalences are sets of kinds that name the same object, so that a
                  manifest can move from one to another without a delete. The moves out of
                  the group "extensions" are built in.
                items:
                  items:
                    description: |-
                      GroupKind specifies a Group and a Kind, but does not force a version.  This is useful for identifying
                      concepts during lookup stages without having partially valid types
                    properties:
                      group:
                        type: string
                      kind:
                        type: string
                    required:
                    - group
                    - kind
                    type: object
                  type: array
                type: array
              forceOverwriteAnnotations:
                description: |-
                  forceOverwriteAnnotations removes the annotations that others put on the
                  objects. When unset, they stay.
                type: boolean
              forceOverwriteLabels:
                description: |-
                  forceOverwriteLabels removes the labels that others put on the objects.
                  When unset, they stay.
                type: boolean
              injectLabels:
                additionalProperties:
                  type: string
                description: |-
                  injectLabels are added to every object, to its pod template and to its
                  claim templates. They win over the manifest's labels.
                type: object
              keepObjects:
                description: |-
                  keepObjects releases the objects instead of deleting them when this
                  ManagedResource is deleted or changes class. It does not stop pruning.
                type: boolean
              secretRefs:
                description: |-
                  secretRefs names the Secrets, in this namespace, that hold the manifests.
                  Every key is read; one that ends in ".br" is Brotli-compressed. An empty
                  list is an empty bundle, and prunes everything.
                items:
                  description: |-
                    LocalObjectReference contains enough information to let you locate the
                    referenced object inside the same namespace.
                  properties:
                    name:
                      default: ""
                      description: |-
                        Name of the referent.
                        This field is effectively required, but due to backwards compatibility is
                        allowed to be empty. Instances of this type with an empty value here are
                        almost certainly wrong.
                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                      type: string
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
            required:
            - secretRefs
            type: object
          status:
            description: status holds the conditions and the inventory.
            properties:
              conditions:
                description: |-
                  conditions are ResourcesApplied, ResourcesHealthy and ResourcesProgressing.
                  Those of other types are left as they are.
                items:
                  description: Condition is one aspect of a ManagedResource's state.
                  properties:
                    codes:
                      description: codes are Gardener's error codes. graft sets none.
                      items:
                        type: string
                      type: array
                    lastTransitionTime:
                      description: lastTransitionTime is when the status last changed.
                      format: date-time
                      type: string
                    lastUpdateTime:
                      description: lastUpdateTime is when the reason or the message
                        last changed.
                      format: date-time
                      type: string
                    message:
                      description: message is the cause, and what to do, for people.
                      type: string
                    reason:
                      description: reason is the cause, as one word for programs.
                      type: string
                    status:
                      description: status is True, False, Unknown or Progressing.
                      type: string
                    type:
                      description: type names the condition.
                      type: string
                  required:
                  - lastTransitionTime
                  - lastUpdateTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: observedGeneration is the generation that was last applied
                  in full.
                format: int64
                type: integer
              resources:
                description: |-
                  resources is the inventory: every object that may exist because of this
                  ManagedResource. An object is listed before it is created.
                items:
                  description: ObjectReference is one entry of the inventory.
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      description: annotations are the manifest's annotations, and
                        graft's record of the entry.
                      type: object
                    apiVersion:
                      description: API version of the referent.
                      type: string
                    fieldPath:
                      description: |-
                        If referring to a piece of an object instead of an entire object, this string
                        should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2].
                        For example, if the object reference is to a container within a pod, this would take on a value like:
                        "spec.containers{name}" (where "name" refers to the name of the container that triggered
                        the event) or if no container name is specified "spec.containers[2]" (container with
                        index 2 in this pod). This syntax is chosen only to have some well-defined way of
                        referencing a part of an object.
                      type: string
                    kind:
                      description: |-
                        Kind of the referent.
                        More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
                      type: string
                    labels:
                      additionalProperties:
                        type: string
                      description: labels are the labels that the object was given.
                      type: object
                    name:
                      description: |-
                        Name of the referent.
                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                      type: string
                    namespace:
                      description: |-
                        Namespace of the referent.
                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                      type: string
                    resourceVersion:
                      description: |-
                        Specific resourceVersion to which this reference is made, if any.
                        More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency
                      type: string
                    uid:
                      description: |-
                        UID of the referent.
                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids
                      type: string
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              secretsDataChecksum:
                description: secretsDataChecksum is the SHA-256 of the content that
                  was last applied in full.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
