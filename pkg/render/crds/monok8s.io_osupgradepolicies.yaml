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
    - jsonPath: .spec.suspend
      name: Suspended
      type: boolean
    - jsonPath: .status.lastCheckedAt
      name: Checked
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: OSUpgradePolicy states what a cluster's nodes should run. The
          controller creates OSUpgrades for the policy as needed.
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
                description: Action is Upgrade (the default) or Reboot. Reboot reboots
                  each node that has /run/reboot-required.
                enum:
                - Upgrade
                - Rollback
                - Reboot
                type: string
              catalog:
                description: Catalog is the source of the list of OS releases.
                properties:
                  configMapRef:
                    description: ConfigMapRef selects a ConfigMap in the controller's
                      namespace.
                    properties:
                      key:
                        description: Key is the key that holds the catalog. It is
                          optional if the ConfigMap has only one key.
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
                  otherKeys:
                    description: OtherKeys are more minisign public keys, any of which
                      may have signed the catalog instead. They let a key change without
                      a gap.
                    items:
                      maxLength: 56
                      pattern: ^RW[A-Za-z0-9+/]{54}$
                      type: string
                    maxItems: 7
                    type: array
                    x-kubernetes-list-type: atomic
                  publicKey:
                    description: |-
                      PublicKey is a minisign public key. If it is set, the catalog must be signed. To locate the signature, ".minisig" is appended to the
                      URL's path or the ConfigMap key.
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
                  message: cannot be used with an inline catalog, which has no signature
                  rule: '!has(self.publicKey) || !has(self.inline)'
                - fieldPath: .otherKeys
                  message: needs a publicKey
                  rule: '!has(self.otherKeys) || has(self.publicKey)'
              delay:
                description: Delay is how long a channel must keep pointing to a new
                  version before the policy adopts it.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 48h
                  rule: duration(self) >= duration('0s')
              interval:
                default: 1h
                description: Interval is how often the catalog is checked. For the
                  action Reboot, it is the minimum time between two of the policy's
                  rollouts.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 8760h, such as 1h
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('8760h')
              nodeSelector:
                description: NodeSelector selects the managed nodes that the policy
                  applies to.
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
                description: Retries is a counter. Increase it to retry the images
                  in status.rejected.
                format: int32
                minimum: 0
                type: integer
              suspend:
                description: Suspend keeps the policy from creating upgrades, and
                  its upgrade from cordoning a node. A node that is already cordoned
                  finishes.
                type: boolean
              template:
                description: Template holds the options of the policy's upgrades.
                  An edit also reaches the unfinished one, except where a person has
                  changed it.
                properties:
                  afterNode:
                    description: |-
                      AfterNode names a CronJob in the controller's namespace. A Job from its template runs once a rebooted node's pods are ready. The node
                      passes only if the Job completes.
                    maxLength: 52
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  allowSkew:
                    description: AllowSkew permits skipping a Kubernetes minor version,
                      and running workers on a newer minor version than the control
                      plane.
                    type: boolean
                  beforeNode:
                    description: BeforeNode names a CronJob in the controller's namespace.
                      A Job from its template must complete before each node is cordoned.
                    maxLength: 52
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  caBundle:
                    description: CABundle holds PEM certificates to trust, in addition
                      to the system's, when fetching the catalog and the image.
                    maxLength: 65536
                    type: string
                  canary:
                    description: Canary pauses the rollout once this many nodes have
                      succeeded. Until then, no other node stages the image. Unset
                      it to resume.
                    format: int32
                    minimum: 0
                    type: integer
                  drain:
                    default: {}
                    description: Drain configures how pods are evicted from a node.
                    properties:
                      deleteEmptyDirData:
                        description: DeleteEmptyDirData also evicts pods with an emptyDir,
                          whose data is lost. Without it, they stay on the node through
                          its reboot.
                        type: boolean
                      force:
                        description: Force also evicts pods that no controller would
                          replace. Without it, they stay on the node through its reboot.
                        type: boolean
                      podSelector:
                        description: PodSelector limits eviction to the pods that
                          match. Other pods remain on the node during the reboot.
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
                        description: Skip turns off the drain, so nodes reboot with
                          their pods.
                        type: boolean
                      timeout:
                        default: 10m
                        description: Timeout is how long a node's drain may take.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration of at least 1s, such as 10m
                          rule: duration(self) >= duration('1s')
                    type: object
                  gate:
                    default: {}
                    description: Gate configures how pod readiness is checked after
                      a node's drain and after its reboot.
                    properties:
                      onFailure:
                        description: |-
                          OnFailure says what a node does if its workloads fail: roll back (Rollback, the default) or keep the new image (Halt). The rollout
                          halts either way. Even with Halt, a node on trial rolls back on a node fault, such as NotReady.
                        enum:
                        - Rollback
                        - Halt
                        type: string
                      skip:
                        description: Skip turns off the test pod and all pod checks.
                          The node must still stay Ready for the soak period.
                        type: boolean
                      timeout:
                        default: 10m
                        description: |-
                          Timeout is how long pods may take to be ready again. It applies separately after the drain and after the reboot, and also limits the
                          afterNode Job.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration of at least 1s, such as 10m
                          rule: duration(self) >= duration('1s')
                    type: object
                  limitRate:
                    description: LimitRate limits each node's download from the image's
                      server, in bytes per second. It may be changed at any time.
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
                      MaxUnavailable is how many nodes may be disrupted or NotReady at once: a number, or a percentage of the selected nodes. A percentage is
                      rounded down, but never below 1 node.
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
                    description: 'NodeTimeout limits each of these: the wait for a
                      node to be Ready after a reboot request, a stall in staging,
                      and the beforeNode Job.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 30m
                      rule: duration(self) >= duration('1s')
                  paused:
                    description: |-
                      Paused stops new node disruptions, but lets current ones finish. Staging continues, and overwrites the image that a rollback would
                      boot.
                    type: boolean
                  skipNodes:
                    description: SkipNodes lists nodes to exclude. They do not count
                      against maxUnavailable.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 5000
                    type: array
                    x-kubernetes-list-type: set
                  soak:
                    default: 2m
                    description: Soak is how long a rebooted node and its workloads
                      must stay Ready before the new image is made permanent.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 5m
                      rule: duration(self) >= duration('0s')
                  windows:
                    description: Windows are the times at which a node's disruption
                      may start. An empty list means any time.
                    items:
                      description: Window is a weekly maintenance window, in wall-clock
                        time.
                      properties:
                        days:
                          description: Days are the days on which the window opens,
                            such as Sat or Mon-Fri. An empty list means every day.
                          items:
                            pattern: ^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)(-(Mon|Tue|Wed|Thu|Fri|Sat|Sun))?$
                            type: string
                          maxItems: 7
                          type: array
                          x-kubernetes-list-type: atomic
                        end:
                          description: End is when the window closes, as HH:MM. If
                            End is not after Start, the window closes on the next
                            day.
                          pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                          type: string
                        start:
                          description: Start is when the window opens, as HH:MM.
                          pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                          type: string
                        timeZone:
                          description: TimeZone is an IANA name, such as Europe/Berlin.
                            The default is UTC.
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
                  or a fixed version.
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
            description: Status is the policy's current state.
            properties:
              active:
                description: Active is the policy's unfinished upgrade, if any.
                properties:
                  checksum:
                    description: Checksum is the checksum of the rejected file. If
                      it is set, it identifies the image under any version.
                    type: string
                  createdAt:
                    description: CreatedAt is when the upgrade was created.
                    format: date-time
                    type: string
                  image:
                    description: Image is a hash that identifies one build of the
                      version. An empty value matches every image of the version.
                    type: string
                  index:
                    description: Index is the checksum of that file's chunk index,
                      if it has one.
                    type: string
                  outcome:
                    description: Outcome says why the image was rejected, if it was.
                    type: string
                  upgrade:
                    description: Upgrade names the OSUpgrade, which may have been
                      deleted.
                    type: string
                  version:
                    description: Version is the image's version. It is empty for a
                      reboot.
                    type: string
                required:
                - createdAt
                - upgrade
                type: object
              badInput:
                description: BadInput is set while the policy or its catalog makes
                  no sense. The policy's upgrade then cordons no node.
                type: boolean
              behind:
                description: Behind lists the selected nodes that do not run status.version
                  yet. For the action Reboot, it lists those that need a reboot.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              blockedSince:
                description: |-
                  BlockedSince is when the policy last worked or waited for a known time, if it does neither now. It is Stalled once that has lasted for
                  the template's nodeTimeout.
                format: date-time
                type: string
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
              follows:
                description: Follows is the value of spec.version that status.version
                  was chosen for.
                type: string
              forgiven:
                description: Forgiven lists the upgrades whose failure, abort or rollback
                  is ignored, because spec.retries was raised afterward.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              image:
                description: Image is a hash of the checksums of status.version's
                  images, used to detect a rebuilt image.
                type: string
              lastCheckedAt:
                description: LastCheckedAt is when the catalog was last read and found
                  valid.
                format: date-time
                type: string
              message:
                description: Message says what the policy is doing or waiting for.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              observedRetries:
                description: ObservedRetries is the last value of spec.retries that
                  the controller acted on.
                format: int32
                type: integer
              pending:
                description: Pending is the version that the policy will adopt once
                  spec.delay has passed.
                properties:
                  behindFor:
                    description: BehindFor is how long the channel has pointed to
                      any version that the policy has not adopted.
                    type: string
                  image:
                    description: Image is a hash that identifies one build of the
                      version.
                    type: string
                  namedFor:
                    description: NamedFor is how long the channel has pointed to this
                      version, as of the last catalog check.
                    type: string
                  version:
                    description: Version is the channel's new version.
                    type: string
                required:
                - image
                - namedFor
                - version
                type: object
              recoveredAt:
                description: RecoveredAt is when the policy's last stall ended.
                format: date-time
                type: string
              rejected:
                description: Rejected lists the images that failed, were aborted or
                  were rolled back. The policy does not try them again until spec.retries
                  is raised.
                items:
                  description: Attempt identifies an OSUpgrade and the image that
                    it tried to install, or that it rolled back.
                  properties:
                    checksum:
                      description: Checksum is the checksum of the rejected file.
                        If it is set, it identifies the image under any version.
                      type: string
                    createdAt:
                      description: CreatedAt is when the upgrade was created.
                      format: date-time
                      type: string
                    image:
                      description: Image is a hash that identifies one build of the
                        version. An empty value matches every image of the version.
                      type: string
                    index:
                      description: Index is the checksum of that file's chunk index,
                        if it has one.
                      type: string
                    outcome:
                      description: Outcome says why the image was rejected, if it
                        was.
                      type: string
                    upgrade:
                      description: Upgrade names the OSUpgrade, which may have been
                        deleted.
                      type: string
                    version:
                      description: Version is the image's version. It is empty for
                        a reboot.
                      type: string
                  required:
                  - createdAt
                  - upgrade
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              serial:
                description: Serial is the highest catalog serial number seen. A catalog
                  with a lower one is refused.
                format: int64
                type: integer
              serialSource:
                description: SerialSource is a hash of spec.catalog's location and
                  key. A new hash resets status.serial.
                type: string
              settledAfter:
                description: SettledAfter is the number of the last reboot rollout
                  after which no node asked for a reboot for a whole interval.
                format: int32
                type: integer
              version:
                description: Version is the version that the selected nodes should
                  run now.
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
