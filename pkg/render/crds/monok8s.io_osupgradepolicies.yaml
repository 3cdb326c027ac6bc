---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: osupgradepolicies.monok8s.io
spec:
  group: monok8s.io
  names:
    categories:
    - monok8s
    kind: OSUpgradePolicy
    listKind: OSUpgradePolicyList
    plural: osupgradepolicies
    shortNames:
    - ospol
    singular: osupgradepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Follows
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.lastCheckedAt
      name: Checked
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: OSUpgradePolicy states what a site should run, and creates OSUpgrades
          as needed.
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
            description: Spec is the desired state. Every field may be edited.
            properties:
              action:
                description: Action is Upgrade, the default, or Reboot, which reboots
                  nodes whenever they have /run/reboot-required.
                enum:
                - Upgrade
                - Rollback
                - Reboot
                type: string
              catalog:
                description: Catalog lists the images.
                properties:
                  configMapRef:
                    description: ConfigMapRef is a ConfigMap in the controller's namespace.
                    properties:
                      key:
                        description: Key may be left out if the ConfigMap has only
                          one.
                        maxLength: 253
                        type: string
                      name:
                        description: Name is the ConfigMap's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  inline:
                    description: Inline is the catalog itself, as YAML or JSON.
                    maxLength: 1048576
                    minLength: 1
                    type: string
                  publicKey:
                    description: PublicKey is a minisign key. The catalog's signature
                      must then be at the catalog's name plus ".minisig".
                    maxLength: 56
                    pattern: ^RW[A-Za-z0-9+/]{54}$
                    type: string
                  url:
                    description: URL is an http or https address that the controller
                      can reach.
                    maxLength: 4096
                    pattern: ^https?://.+
                    type: string
                type: object
                x-kubernetes-validations:
                - message: a catalog at a plain http address needs a publicKey (--catalog-key)
                  rule: '!has(self.url) || self.url.startsWith(''https://'') || has(self.publicKey)'
                - message: must have exactly one of inline, configMapRef and url
                  rule: '[has(self.inline), has(self.configMapRef), has(self.url)].exists_one(x,
                    x)'
                - fieldPath: .publicKey
                  message: an inline catalog has no signature beside it
                  rule: '!has(self.publicKey) || !has(self.inline)'
              delay:
                description: Delay is how long a channel must have named a version
                  before this site takes it.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 48h
                  rule: duration(self) >= duration('0s')
              interval:
                default: 1h
                description: Interval is how often the catalog is checked, and the
                  least time between two reboots of the site.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 8760h, such as 1h
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('8760h')
              nodeSelector:
                description: NodeSelector picks among the managed nodes.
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
              retries:
                description: Retries can be raised to retry the rejected images.
                format: int32
                minimum: 0
                type: integer
              suspend:
                description: Suspend keeps the policy from creating upgrades. An existing
                  upgrade continues.
                type: boolean
              template:
                description: Template is copied into each new OSUpgrade.
                properties:
                  afterNode:
                    description: AfterNode also names a CronJob. Its Job must complete
                      once the node's pods are ready again.
                    maxLength: 52
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  allowSkew:
                    description: AllowSkew permits skipping a minor version, and a
                      worker ahead of the control plane.
                    type: boolean
                  beforeNode:
                    description: BeforeNode names a CronJob in the controller's namespace.
                      A Job from its template must complete before each node is cordoned.
                    maxLength: 52
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  caBundle:
                    description: CABundle is PEM certificates to trust, beside the
                      system's, for the catalog and the image.
                    maxLength: 65536
                    type: string
                  canary:
                    description: Canary pauses the rollout once this many nodes have
                      succeeded. No other node stages until then. Remove or raise
                      it to go on.
                    format: int32
                    minimum: 0
                    type: integer
                  drain:
                    default: {}
                    description: Drain says how pods leave a node.
                    properties:
                      deleteEmptyDirData:
                        description: DeleteEmptyDirData also evicts pods that would
                          lose an emptyDir.
                        type: boolean
                      force:
                        description: Force also evicts pods that no controller would
                          replace.
                        type: boolean
                      podSelector:
                        description: PodSelector narrows the pods that are evicted.
                          The others stay through the reboot.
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
                      skip:
                        description: Skip reboots a node with its pods on it.
                        type: boolean
                      timeout:
                        default: 10m
                        description: Timeout is how long the pods may take to leave.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration of at least 1s, such as 10m
                          rule: duration(self) >= duration('1s')
                    type: object
                  gate:
                    default: {}
                    description: Gate says what happens if a node's pods are not ready
                      after its reboot.
                    properties:
                      onFailure:
                        description: |-
                          OnFailure is whether failing workloads roll a node back before the rollout halts. The default is
                          Rollback. A node that is itself unhealthy is always rolled back.
                        enum:
                        - Rollback
                        - Halt
                        type: string
                      skip:
                        description: Skip lets a node pass whatever becomes of its
                          pods, and runs no test pod. The node must still stay Ready
                          for the soak.
                        type: boolean
                      timeout:
                        default: 10m
                        description: 'Timeout is how long pods may take to be ready
                          again: after the drain, and again after the reboot, including
                          the afterNode Job.'
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration of at least 1s, such as 10m
                          rule: duration(self) >= duration('1s')
                    type: object
                  limitRate:
                    description: LimitRate is the most bytes a second that each node
                      takes from the image's server. It may be changed at any time.
                    format: int64
                    type: integer
                    x-kubernetes-validations:
                    - message: must be at least 1000, or 0 for no limit
                      rule: self == 0 || self >= 1000
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1
                    description: |-
                      MaxUnavailable is how many nodes may be disrupted or NotReady at once: a
                      number, or a percentage of the selected nodes, rounded down to at least 1.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number from 1 to 100000, or a percentage
                        from 1% to 100%
                      rule: 'type(self) == int ? (self >= 1 && self <= 100000) : self.matches(''^(100|[1-9][0-9]?)%$'')'
                  noPeers:
                    description: NoPeers makes every node fetch from the server, never
                      from another node.
                    type: boolean
                  nodeTimeout:
                    default: 30m
                    description: |-
                      NodeTimeout limits a node's time from the reboot request until it is Ready, the time that its
                      staging makes no progress, and its beforeNode Job.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 30m
                      rule: duration(self) >= duration('1s')
                  paused:
                    description: Paused keeps further nodes from being disrupted.
                      A node under way finishes. Staging goes on, and overwrites the
                      image that a rollback would boot.
                    type: boolean
                  skipNodes:
                    description: SkipNodes are left as they are, and no longer count
                      against maxUnavailable.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 5000
                    type: array
                    x-kubernetes-list-type: set
                  soak:
                    default: 2m
                    description: Soak is how long a node, and the pods that its gate
                      waits for, must stay Ready before its new image is made permanent.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 5m
                      rule: duration(self) >= duration('0s')
                  windows:
                    description: Windows are the times at which a disruption may start.
                      None means any time.
                    items:
                      description: Window is a weekly maintenance window, in wall-clock
                        time.
                      properties:
                        days:
                          description: Days are the days on which the window opens,
                            such as Sat or Mon-Fri. None means every day.
                          items:
                            pattern: ^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)(-(Mon|Tue|Wed|Thu|Fri|Sat|Sun))?$
                            type: string
                          maxItems: 7
                          type: array
                          x-kubernetes-list-type: atomic
                        end:
                          description: End is when it closes, as HH:MM. If End is
                            not after Start, it is on the next day.
                          pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                          type: string
                        start:
                          description: Start is when it opens, as HH:MM.
                          pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                          type: string
                        timeZone:
                          description: TimeZone is an IANA name. The default is UTC.
                          maxLength: 64
                          type: string
                          x-kubernetes-validations:
                          - message: must be an IANA time zone such as Europe/Berlin
                            rule: self != 'Local' && !self.contains(':') && timestamp('2026-01-01T00:00:00Z').getHours(self)
                              >= 0
                      required:
                      - end
                      - start
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              version:
                description: Version is a channel of the catalog, such as "stable",
                  or one version.
                maxLength: 64
                pattern: ^[0-9A-Za-z][0-9A-Za-z._+-]*$
                type: string
            type: object
            x-kubernetes-validations:
            - fieldPath: .action
              message: must be Upgrade or Reboot
              rule: '!has(self.action) || self.action != ''Rollback'''
            - fieldPath: .version
              message: is required for an Upgrade, and for no other action
              rule: has(self.version) == (!has(self.action) || self.action == 'Upgrade')
            - fieldPath: .catalog
              message: is required for an Upgrade, and for no other action
              rule: has(self.catalog) == (!has(self.action) || self.action == 'Upgrade')
          status:
            default:
              observedGeneration: -1
            description: Status is the site's current state.
            properties:
              active:
                description: Active is the policy's upgrade that has not ended.
                properties:
                  createdAt:
                    description: CreatedAt is when the upgrade was created.
                    format: date-time
                    type: string
                  image:
                    description: Image is a hash of the checksums. If it is empty,
                      every image of the version is meant.
                    type: string
                  outcome:
                    description: Outcome says why the image is rejected.
                    type: string
                  upgrade:
                    description: Upgrade names the OSUpgrade, which may have been
                      deleted.
                    type: string
                  version:
                    description: Version is empty for a reboot.
                    type: string
                required:
                - createdAt
                - upgrade
                type: object
              behind:
                description: Behind are the selected nodes that do not run Version
                  yet, or that ask for a reboot.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: Conditions are Ready, Reconciling and Stalled.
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
              forgiven:
                description: Forgiven names the upgrades whose outcome no longer counts,
                  because retries was raised since.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              image:
                description: Image is a hash of the checksums that Version had when
                  the site took it.
                type: string
              lastCheckedAt:
                description: LastCheckedAt is when the catalog was last read, and
                  was good.
                format: date-time
                type: string
              message:
                description: Message says what the policy does or waits for.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              observedRetries:
                description: ObservedRetries is the value of spec.retries that Rejected
                  is about.
                format: int32
                type: integer
              pending:
                description: Pending is a version that waits out the delay.
                properties:
                  image:
                    description: Image is a hash of its checksums.
                    type: string
                  namedFor:
                    description: NamedFor is how long the channel has named it, added
                      up from one check to the next.
                    type: string
                  version:
                    description: Version is what the channel names.
                    type: string
                required:
                - image
                - namedFor
                - version
                type: object
              rejected:
                description: Rejected are the images that are not tried again until
                  a person asks.
                items:
                  description: Attempt is one upgrade's try at an image.
                  properties:
                    createdAt:
                      description: CreatedAt is when the upgrade was created.
                      format: date-time
                      type: string
                    image:
                      description: Image is a hash of the checksums. If it is empty,
                        every image of the version is meant.
                      type: string
                    outcome:
                      description: Outcome says why the image is rejected.
                      type: string
                    upgrade:
                      description: Upgrade names the OSUpgrade, which may have been
                        deleted.
                      type: string
                    version:
                      description: Version is empty for a reboot.
                      type: string
                  required:
                  - createdAt
                  - upgrade
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              serial:
                description: Serial is the highest catalog serial seen.
                format: int64
                type: integer
              serialSource:
                description: SerialSource identifies the catalog that Serial is from.
                  Another catalog starts from its own serial.
                type: string
              version:
                description: Version is the version that the site should run now.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have at most 52 characters
          rule: size(self.metadata.name) <= 52
    served: true
    storage: true
    subresources:
      status: {}
