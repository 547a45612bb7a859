---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: changewindows.graft.dev
spec:
  group: graft.dev
  names:
    categories:
    - graft
    kind: ChangeWindow
    listKind: ChangeWindowList
    plural: changewindows
    singular: changewindow
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.from
      name: From
      type: string
    - jsonPath: .spec.until
      name: Until
      type: string
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .spec.duration
      name: Duration
      type: string
    - jsonPath: .spec.timeZone
      name: Zone
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ChangeWindow says when the ManagedResourceSets of its namespace may change a Target. Outside
          its windows a Target gets no new revision or values, and no Set deletes its objects there.
          Drift is still repaired. A window on a lent Target binds the tenants' Sets too.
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
            description: spec says when, and for which Targets and Sets.
            properties:
              duration:
                description: 'duration is how long it lasts by the clocks of timeZone:
                  from 22:00, 8h ends at 06:00, also in a night in which they change.'
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration in h, m or s, such as 48h
                  rule: duration(self) > duration('0s')
              from:
                description: from is when a single window starts, such as 2026-12-20T00:00:00+01:00.
                  When only until is set, it has started.
                format: date-time
                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
              reason:
                description: reason is shown to those whose rollouts wait, tenants
                  included.
                maxLength: 200
                type: string
              schedule:
                description: |-
                  schedule is when a recurring window starts, as five cron fields: minute, hour, day of the month,
                  month, and day of the week, where Sunday is 0 or 7. A range may wrap, as in fri-mon. If neither day
                  is *, one of them has to match. A start that the clocks skip comes when they have jumped, and one that
                  they repeat comes the first time.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: 'must not name a zone: set timeZone'
                  rule: '!self.contains(''='')'
                - message: 'must be five cron fields with spaces between them, such
                    as ''0 22 * * mon-fri'': minute, hour, day of the month, month
                    and day of the week'
                  rule: self.contains('=') || self.matches('^ *[^ =]+( +[^ =]+){4}
                    *$')
                - message: the minute, its first field, takes 0-59, as *, a value,
                    a range or a list, with an optional /step above 0
                  rule: '!self.matches(''^ *[^ =]+( +[^ =]+){4} *$'') || self.matches(''(?i)^
                    *([^ ]+ +){0}([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?(,([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?)*(
                    |$)'')'
                - message: the hour, its second field, takes 0-23, as *, a value,
                    a range or a list, with an optional /step above 0
                  rule: '!self.matches(''^ *[^ =]+( +[^ =]+){4} *$'') || self.matches(''(?i)^
                    *([^ ]+ +){1}([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?(,([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?)*(
                    |$)'')'
                - message: the day of the month, its third field, takes 1-31, as *,
                    a value, a range or a list, with an optional /step above 0
                  rule: '!self.matches(''^ *[^ =]+( +[^ =]+){4} *$'') || self.matches(''(?i)^
                    *([^ ]+ +){2}([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?)*(
                    |$)'')'
                - message: the month, its fourth field, takes 1-12 or jan-dec, as
                    *, a value, a range or a list, with an optional /step above 0
                  rule: '!self.matches(''^ *[^ =]+( +[^ =]+){4} *$'') || self.matches(''(?i)^
                    *([^ ]+ +){3}([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/[1-9][0-9]?)?)*(
                    |$)'')'
                - message: the day of the week, its fifth field, takes 0-7 or sun-sat,
                    as *, a value, a range or a list, with an optional /step above
                    0
                  rule: '!self.matches(''^ *[^ =]+( +[^ =]+){4} *$'') || self.matches(''(?i)^
                    *([^ ]+ +){4}([*?]|(0?[0-7]|sun|mon|tue|wed|thu|fri|sat)(-(0?[0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/[1-9][0-9]?)?(,([*?]|(0?[0-7]|sun|mon|tue|wed|thu|fri|sat)(-(0?[0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/[1-9][0-9]?)?)*(
                    |$)'')'
              setSelector:
                description: |-
                  setSelector picks Sets of this namespace by their labels. When unset, it picks all. A tenant chooses
                  its own labels, so every Deny binds its Sets, and every Allow that picks a Set without labels.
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
              targetSelector:
                description: targetSelector picks Targets of this namespace by their
                  labels. When unset, it picks all.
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
              timeZone:
                description: timeZone is the schedule's, by its name in the IANA database,
                  such as Europe/Berlin. When unset, it is UTC.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be the name of a time zone, such as Europe/Berlin
                  rule: self.matches('^[A-Za-z][-A-Za-z0-9_+/]*$') && self != 'Local'
                    && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
              type:
                description: type is Deny or Allow. Deny wins. Where any Allow applies,
                  one of them must be open.
                enum:
                - Deny
                - Allow
                type: string
              until:
                description: until is when it ends. When only from is set, it lasts
                  until it is deleted.
                format: date-time
                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
            required:
            - type
            type: object
            x-kubernetes-validations:
            - message: set either from and until, or schedule and duration
              rule: has(self.schedule) != (has(self.from) || has(self.until))
            - message: schedule and duration go together
              rule: has(self.schedule) == has(self.duration)
            - message: timeZone goes with schedule; from and until carry their own
                offset
              rule: has(self.schedule) || !has(self.timeZone)
            - message: until must be after from
              rule: '!has(self.from) || !has(self.until) || self.from < self.until'
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
