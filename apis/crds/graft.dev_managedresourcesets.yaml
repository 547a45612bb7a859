---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: managedresourcesets.graft.dev
spec:
  group: graft.dev
  names:
    categories:
    - graft
    kind: ManagedResourceSet
    listKind: ManagedResourceSetList
    plural: managedresourcesets
    shortNames:
    - mrs
    singular: managedresourceset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: The selected Targets.
      jsonPath: .status.targets
      name: Targets
      type: integer
    - description: Those that have been given the current revision.
      jsonPath: .status.updated
      name: Updated
      type: integer
    - description: Those that are applied, healthy and rolled out at it.
      jsonPath: .status.done
      name: Done
      type: integer
    - description: Those that missed the deadline.
      jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .status.revision
      name: Revision
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ManagedResourceSet keeps one ManagedResource, its child, on every Target that
          it selects, and rolls changes out to them in stages.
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
            description: spec says what goes to which Targets, and in what order.
            properties:
              patches:
                description: |-
                  patches change or omit objects on some Targets. All that match apply, in
                  order, after the values. They are part of the revision. One that matches no
                  object, or changes an object's identity, stops the rollout before it starts.
                items:
                  description: Patch changes or omits objects of a Set's bundle. It
                    has one of merge, json and omit.
                  properties:
                    json:
                      description: json is a JSON patch, as in RFC 6902.
                      items:
                        description: PatchOperation is one step of a JSON patch.
                        properties:
                          from:
                            description: from is the JSON pointer that move and copy
                              read.
                            type: string
                          op:
                            description: op is what to do.
                            enum:
                            - add
                            - remove
                            - replace
                            - move
                            - copy
                            - test
                            type: string
                          path:
                            description: path is a JSON pointer, such as /spec/replicas.
                            type: string
                          value:
                            description: value is what add and replace put there,
                              or what test expects.
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - op
                        - path
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    merge:
                      description: merge is a strategic merge patch for a built-in
                        kind, and a JSON merge patch for any other.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    object:
                      description: |-
                        object picks objects as the bundle has them, before any patch. Every field
                        that is set has to match, and at least one has to be set.
                      properties:
                        group:
                          description: group is the API group, such as apps. When
                            unset, any matches.
                          type: string
                        kind:
                          description: kind is the kind, such as Deployment.
                          type: string
                        labelSelector:
                          description: labelSelector picks by the labels in the manifest.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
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
                        name:
                          description: name is the whole name.
                          type: string
                        namespace:
                          description: namespace is the namespace. A manifest that
                            names none is in default.
                          type: string
                      type: object
                    omit:
                      description: omit leaves the objects out. Where they exist,
                        they are pruned.
                      type: boolean
                    targetSelector:
                      description: |-
                        targetSelector picks among the Set's Targets. A change of a Target's labels
                        that changes its patches is a rollout. When unset, it picks all.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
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
                  required:
                  - object
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              rollout:
                description: rollout orders and limits the updates. When unset, all
                  Targets are updated at once.
                properties:
                  maxFailures:
                    description: |-
                      maxFailures is how many failed Targets, over all stages, the rollout goes
                      past. One more halts it, until they recover or a newer revision arrives.
                      When unset, it is 0.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  onFailure:
                    description: |-
                      onFailure says what happens then. Halt waits. Rollback takes the Targets that got the revision
                      back to status.stableRevision, past approvals and windows, unless that could do harm or no
                      good. It does not touch the spec. When unset, it is Halt.
                    enum:
                    - Halt
                    - Rollback
                    type: string
                  paused:
                    description: |-
                      paused stops children from being created, updated or removed. Each cluster is
                      still repaired at the revision that it has. A Target that is being deleted
                      still leaves, if its objects stay or it has the annotation graft.dev/on-removal.
                    type: boolean
                  progressDeadline:
                    description: |-
                      progressDeadline is how long a Target may take to become applied, healthy
                      and rolled out before it counts as failed. graft keeps trying after that,
                      and a Target that recovers no longer counts. When unset, it is 10m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration, such as 10m
                      rule: duration(self) > duration('0s')
                  stages:
                    description: |-
                      stages are updated one after the other. A Target is in the first stage that
                      picks it; those that none picks go last, all at once.
                    items:
                      description: Stage is a group of Targets that is updated before
                        the next.
                      properties:
                        approval:
                          description: |-
                            approval makes every change of this stage's Targets wait for an Approval: a
                            revision, new values, patches or secret values, and the first content of a new Target.
                          type: boolean
                        maxConcurrent:
                          description: |-
                            maxConcurrent is how many Targets of this stage may be updating at a time.
                            When unset, there is no limit.
                          format: int32
                          maximum: 2147483647
                          minimum: 1
                          type: integer
                        maxConcurrentPercent:
                          description: |-
                            maxConcurrentPercent is the same as a share of the stage's Targets, rounded
                            down, but at least one. With both set, the lower limit counts.
                          format: int32
                          maximum: 100
                          minimum: 1
                          type: integer
                        name:
                          description: name identifies the stage in the status. "rest"
                            is taken.
                          maxLength: 63
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: rest is the name of the Targets that no stage
                              picks
                            rule: self != 'rest'
                        selector:
                          description: |-
                            selector picks among the Set's Targets that no earlier stage has. When
                            unset, it picks all of them.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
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
                          x-kubernetes-validations:
                          - message: an operator is In or NotIn with values, or Exists
                              or DoesNotExist without
                            rule: '!has(self.matchExpressions) || [0, 1, 2, 3, 4,
                              5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15].all(i, i >= size(self.matchExpressions)
                              || (has(self.matchExpressions[i].values) && size(self.matchExpressions[i].values)
                              > 0 ? self.matchExpressions[i].operator in [''In'',
                              ''NotIn''] : self.matchExpressions[i].operator in [''Exists'',
                              ''DoesNotExist'']))'
                        soak:
                          description: |-
                            soak is how long all Targets of this stage have to be healthy, without a
                            break, before the rollout moves on. Each is checked once more at the end.
                            When unset, it moves on at once.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration that is not negative, such
                              as 10m
                            rule: duration(self) >= duration('0s')
                      required:
                      - name
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              targetSelector:
                description: |-
                  targetSelector picks Targets of this namespace by their labels; {} picks all.
                  A Target that is being deleted is never picked; an unreachable one still is.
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
                x-kubernetes-validations:
                - message: an operator is In or NotIn with values, or Exists or DoesNotExist
                    without
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    (has(e.values) && size(e.values) > 0) ? e.operator in [''In'',
                    ''NotIn''] : e.operator in [''Exists'', ''DoesNotExist''])'
              template:
                description: |-
                  template is the ManagedResource that each Target gets. A change to it, or to
                  the content of its Secrets, is a new revision and starts a rollout.
                properties:
                  metadata:
                    description: metadata holds the labels and annotations of each
                      child.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: |-
                          annotations go on each child. graft.dev/depends-on names other Sets, and
                          means their children on the same Target. graft.dev/values holds defaults,
                          which a Target's values override. graft.dev/protect is no part of a revision,
                          and reaches every child at once.
                        type: object
                        x-kubernetes-validations:
                        - message: 'graft.dev/revision, graft.dev/origin, graft.dev/controller-flags
                            and gardener.cloud/operation cannot be in a template:
                            graft writes or removes them'
                          rule: '[''graft.dev/revision'', ''graft.dev/origin'', ''graft.dev/controller-flags'',
                            ''gardener.cloud/operation''].all(key, !(key in self))'
                      labels:
                        additionalProperties:
                          type: string
                        description: labels go on each child, not on the objects that
                          it applies.
                        type: object
                    type: object
                  spec:
                    description: |-
                      spec is the spec of each child, without class. keepObjects reaches every
                      child at once, whatever the state of the rollout.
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
                    x-kubernetes-validations:
                    - message: 'class must not be set: each child gets the class of
                        its Target'
                      rule: '!has(self.class)'
                required:
                - spec
                type: object
                x-kubernetes-validations:
                - message: every entry of secretRefs needs a name
                  rule: self.spec.secretRefs.all(ref, has(ref.name) && size(ref.name)
                    > 0)
              whenDeselected:
                default: Keep
                description: |-
                  whenDeselected says what becomes of the objects in a cluster whose Target is
                  no longer picked: Keep releases them, and Delete deletes them. It does not
                  apply to deleting the Set, which deletes them unless the template has keepObjects.
                enum:
                - Keep
                - Delete
                type: string
            required:
            - targetSelector
            - template
            type: object
          status:
            description: status says how far the rollout is.
            properties:
              conditions:
                description: conditions holds Ready, which is True when every Target
                  is done.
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
              done:
                description: done is how many of those are applied, healthy and rolled
                  out.
                format: int32
                type: integer
              failed:
                description: failed is how many missed the deadline or cannot have
                  a child.
                format: int32
                type: integer
              failures:
                description: failures gives the causes, for at most ten Targets.
                items:
                  description: Failure says what is wrong on one Target.
                  properties:
                    message:
                      description: message is the cause, and what to do, for people.
                      type: string
                    reason:
                      description: reason is the cause, as one word for programs.
                      type: string
                    target:
                      description: target is the Target's name.
                      type: string
                  required:
                  - message
                  - reason
                  - target
                  type: object
                type: array
              holds:
                description: holds lists the deletions that the policy protect keeps
                  back.
                items:
                  description: Hold is a deletion that waits for a confirmation.
                  properties:
                    cause:
                      description: |-
                        cause is Deletion for that of the Set, Deselection, or Prune for a revision
                        that drops a claim, a Namespace, a CustomResourceDefinition or everything.
                      type: string
                    message:
                      description: message says what is held, for people.
                      type: string
                    target:
                      description: target is the Target's name. It is empty for a
                        Deletion, which is about all of them.
                      type: string
                    token:
                      description: |-
                        token lets the deletion go ahead once it is in the Set's annotation
                        graft.dev/confirm-deletion. It confirms no later one.
                      type: string
                  required:
                  - cause
                  - message
                  - token
                  type: object
                type: array
              lease:
                description: |-
                  lease is the namespace/name of the Lease of the graft that serves the Set.
                  It is empty without leader election.
                type: string
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              observedInputs:
                description: |-
                  observedInputs is a checksum of the generation, the Secrets and the Targets
                  that this status describes, so that a client can tell when it is outdated.
                type: string
              rejectedRevision:
                description: |-
                  rejectedRevision is the hash of the revision that was rolled back. The Targets stay at
                  stableRevision, which the counts are then about, until the spec has another, or graft rollout retry asks for this one again.
                type: string
              revision:
                description: revision is the hash of the revision being rolled out.
                type: string
              revisions:
                description: |-
                  revisions is the history, oldest first: the last five, and any older one
                  that is stable or that a child is still at.
                items:
                  description: RevisionRecord is one entry of a Set's history.
                  properties:
                    author:
                      description: author is who made the revision, as graft apply
                        or graft rollout undo claimed. Nothing verifies it.
                      type: string
                    changeCause:
                      description: |-
                        changeCause is the template's annotation kubernetes.io/change-cause, or empty
                        if that was left over from the revision before.
                      type: string
                    hash:
                      description: |-
                        hash identifies the template, the content of its Secrets and the patches. Children carry
                        it in the annotation graft.dev/revision.
                      type: string
                    number:
                      description: number counts up from 1. A revision that comes
                        back gets a new number.
                      format: int64
                      type: integer
                    patches:
                      description: patches are the revision's spec.patches, which
                        go back together with its template.
                      items:
                        description: Patch changes or omits objects of a Set's bundle.
                          It has one of merge, json and omit.
                        properties:
                          json:
                            description: json is a JSON patch, as in RFC 6902.
                            items:
                              description: PatchOperation is one step of a JSON patch.
                              properties:
                                from:
                                  description: from is the JSON pointer that move
                                    and copy read.
                                  type: string
                                op:
                                  description: op is what to do.
                                  enum:
                                  - add
                                  - remove
                                  - replace
                                  - move
                                  - copy
                                  - test
                                  type: string
                                path:
                                  description: path is a JSON pointer, such as /spec/replicas.
                                  type: string
                                value:
                                  description: value is what add and replace put there,
                                    or what test expects.
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - op
                              - path
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          merge:
                            description: merge is a strategic merge patch for a built-in
                              kind, and a JSON merge patch for any other.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          object:
                            description: |-
                              object picks objects as the bundle has them, before any patch. Every field
                              that is set has to match, and at least one has to be set.
                            properties:
                              group:
                                description: group is the API group, such as apps.
                                  When unset, any matches.
                                type: string
                              kind:
                                description: kind is the kind, such as Deployment.
                                type: string
                              labelSelector:
                                description: labelSelector picks by the labels in
                                  the manifest.
                                properties:
                                  matchExpressions:
                                    description: matchExpressions is a list of label
                                      selector requirements. The requirements are
                                      ANDed.
                                    items:
                                      description: |-
                                        A label selector requirement is a selector that contains values, a key, and an operator that
                                        relates the key and values.
                                      properties:
                                        key:
                                          description: key is the label key that the
                                            selector applies to.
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
                              name:
                                description: name is the whole name.
                                type: string
                              namespace:
                                description: namespace is the namespace. A manifest
                                  that names none is in default.
                                type: string
                            type: object
                          omit:
                            description: omit leaves the objects out. Where they exist,
                              they are pruned.
                            type: boolean
                          targetSelector:
                            description: |-
                              targetSelector picks among the Set's Targets. A change of a Target's labels
                              that changes its patches is a rollout. When unset, it picks all.
                            properties:
                              matchExpressions:
                                description: matchExpressions is a list of label selector
                                  requirements. The requirements are ANDed.
                                items:
                                  description: |-
                                    A label selector requirement is a selector that contains values, a key, and an operator that
                                    relates the key and values.
                                  properties:
                                    key:
                                      description: key is the label key that the selector
                                        applies to.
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
                        required:
                        - object
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    template:
                      description: |-
                        template is the template, with secretRefs that name immutable copies.
                        Putting it into spec.template rolls back to this revision.
                      properties:
                        metadata:
                          description: metadata holds the labels and annotations of
                            each child.
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              description: |-
                                annotations go on each child. graft.dev/depends-on names other Sets, and
                                means their children on the same Target. graft.dev/values holds defaults,
                                which a Target's values override. graft.dev/protect is no part of a revision,
                                and reaches every child at once.
                              type: object
                              x-kubernetes-validations:
                              - message: 'graft.dev/revision, graft.dev/origin, graft.dev/controller-flags
                                  and gardener.cloud/operation cannot be in a template:
                                  graft writes or removes them'
                                rule: '[''graft.dev/revision'', ''graft.dev/origin'',
                                  ''graft.dev/controller-flags'', ''gardener.cloud/operation''].all(key,
                                  !(key in self))'
                            labels:
                              additionalProperties:
                                type: string
                              description: labels go on each child, not on the objects
                                that it applies.
                              type: object
                          type: object
                        spec:
                          description: |-
                            spec is the spec of each child, without class. keepObjects reaches every
                            child at once, whatever the state of the rollout.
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
                          x-kubernetes-validations:
                          - message: 'class must not be set: each child gets the class
                              of its Target'
                            rule: '!has(self.class)'
                      required:
                      - spec
                      type: object
                    time:
                      description: time is when the revision became the current one.
                      format: date-time
                      type: string
                  required:
                  - hash
                  - number
                  - template
                  - time
                  type: object
                maxItems: 200
                type: array
              rollback:
                description: rollback says when and why. It is set together with rejectedRevision.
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
              stableRevision:
                description: |-
                  stableRevision is the hash of the last revision that got through every stage.
                  A new Target gets it while it waits for its turn.
                type: string
              stages:
                description: |-
                  stages has the counts of each stage, in order. The Targets that no stage
                  picks come last, as "rest".
                items:
                  description: StageStatus says how far one stage is.
                  properties:
                    done:
                      description: done is how many of those are applied, healthy
                        and rolled out.
                      format: int32
                      type: integer
                    failed:
                      description: failed is how many missed the deadline or cannot
                        have a child.
                      format: int32
                      type: integer
                    inProgress:
                      description: |-
                        inProgress says that a rollout has reached this stage, and none has passed it
                        since. If such a stage loses all its Targets, the rollout halts.
                      type: boolean
                    name:
                      description: name is the stage's name.
                      type: string
                    request:
                      description: |-
                        request is what an Approval would let through. A stage has one if it
                        needs approval, or if a window has held up its present change.
                      properties:
                        approvedBy:
                          description: approvedBy is the name of the Approval that
                            answers the request, if one does.
                          type: string
                        id:
                          description: id changes with the Set's UID, the revision,
                            and the stage's Targets, their values, patches and secret
                            values.
                          type: string
                        outdated:
                          description: outdated are the UIDs of the Approvals without
                            a request that were there before this one, and so do not
                            answer it.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        revision:
                          description: revision is the revision's hash.
                          type: string
                      required:
                      - id
                      - revision
                      type: object
                    soakingUntil:
                      description: soakingUntil is when the stage's soak ends. It
                        is set only during the soak.
                      format: date-time
                      type: string
                    targets:
                      description: targets is the number of Targets.
                      format: int32
                      type: integer
                    updated:
                      description: |-
                        updated is how many have been given the current revision and values, without
                        those that are ignored or suspended and have never applied it.
                      format: int32
                      type: integer
                  required:
                  - name
                  type: object
                type: array
              targets:
                description: targets is the number of Targets.
                format: int32
                type: integer
              updated:
                description: |-
                  updated is how many have been given the current revision and values, without
                  those that are ignored or suspended and have never applied it.
                format: int32
                type: integer
              updatingSince:
                description: |-
                  updatingSince is when the first Target got new content in the rollout that
                  is under way. Trouble on a Target that has had none since is no part of it.
                format: date-time
                type: string
              waiting:
                description: waiting says since when Ready has had its reason. It
                  is unset while Ready is True.
                properties:
                  mayIgnoreWindows:
                    description: mayIgnoreWindows says that an Approval with ignoreWindows
                      would let some of the stage's Targets go on.
                    type: boolean
                  since:
                    description: since is when it began.
                    format: date-time
                    type: string
                  stage:
                    description: stage is the one that holds the rollout up, if one
                      does.
                    type: string
                  until:
                    description: until is when the next window opens, if the wait
                      is for one and an opening is in sight.
                    format: date-time
                    type: string
                required:
                - since
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
