---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: osupgrades.monok8s.io
spec:
  group: monok8s.io
  names:
    categories:
    - monok8s
    kind: OSUpgrade
    listKind: OSUpgradeList
    plural: osupgrades
    shortNames:
    - osu
    singular: osupgrade
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.succeeded
      name: Upgraded
      type: integer
    - jsonPath: .status.total
      name: Nodes
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: OSUpgrade rolls an OS image out to the selected nodes, rolls
          them back to their previous image, or reboots them.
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
            description: Spec is the desired rollout.
            properties:
              abort:
                description: Abort ends the rollout permanently. Reboots and trials
                  that are in progress finish first.
                type: boolean
              action:
                description: Action is what is done to each node. The default is Upgrade.
                enum:
                - Upgrade
                - Rollback
                - Reboot
                type: string
              afterNode:
                description: |-
                  AfterNode names a CronJob in the controller's namespace. A Job from its template runs once a rebooted node's pods are ready. The node
                  passes only if the Job completes.
                maxLength: 52
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              allowDowngrade:
                description: AllowDowngrade permits moving a node to an older version.
                type: boolean
              allowSkew:
                description: AllowSkew permits skipping a Kubernetes minor version,
                  and running workers on a newer minor version than the control plane.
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
                description: Canary pauses the rollout once this many nodes have succeeded.
                  Until then, no other node stages the image. Unset it to resume.
                format: int32
                minimum: 0
                type: integer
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
                - message: is immutable
                  rule: self == oldSelf
                - message: must have exactly one of inline, configMapRef and url
                  rule: '[has(self.inline), has(self.configMapRef), has(self.url)].exists_one(x,
                    x)'
                - fieldPath: .publicKey
                  message: cannot be used with an inline catalog, which has no signature
                  rule: '!has(self.publicKey) || !has(self.inline)'
                - fieldPath: .otherKeys
                  message: needs a publicKey
                  rule: '!has(self.otherKeys) || has(self.publicKey)'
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
                    description: Force also evicts pods that no controller would replace.
                      Without it, they stay on the node through its reboot.
                    type: boolean
                  podSelector:
                    description: PodSelector limits eviction to the pods that match.
                      Other pods remain on the node during the reboot.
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
                    description: Skip turns off the drain, so nodes reboot with their
                      pods.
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
              drill:
                description: |-
                  Drill tests the fallback on one node. The node boots the image but never confirms it, so the board's fallback deadline must reboot
                  the node into the old image.
                type: boolean
              gate:
                default: {}
                description: Gate configures how pod readiness is checked after a
                  node's drain and after its reboot.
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
                    description: Skip turns off the test pod and all pod checks. The
                      node must still stay Ready for the soak period.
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
              ifRequired:
                description: IfRequired makes a Reboot skip the nodes that have no
                  /run/reboot-required.
                type: boolean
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
                - message: must be a number from 1 to 100000, or a percentage from
                    1% to 100%
                  rule: 'type(self) == int ? (self >= 1 && self <= 100000) : self.matches(''^(100|[1-9][0-9]?)%$'')'
              noPeers:
                description: NoPeers makes every node fetch from the server, never
                  from another node.
                type: boolean
              nodeSelector:
                description: NodeSelector selects the managed nodes that take part.
                  It is read once, when the rollout starts.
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
              nodeTimeout:
                default: 30m
                description: 'NodeTimeout limits each of these: the wait for a node
                  to be Ready after a reboot request, a stall in staging, and the
                  beforeNode Job.'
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
              recall:
                description: Recall is the recalled version that the upgrade's policy
                  is taking the nodes back from.
                maxLength: 128
                type: string
              reinstall:
                description: Reinstall also upgrades nodes that already run the target
                  version.
                type: boolean
              release:
                description: Release is what the controller found in the catalog for
                  the version. Do not set it.
                properties:
                  images:
                    description: Images holds one image for each architecture.
                    items:
                      description: ResolvedImage is a release's image for one architecture.
                      properties:
                        architecture:
                          description: Architecture is empty if the image is for any
                            architecture.
                          type: string
                        caBundle:
                          description: CABundle holds PEM certificates to trust in
                            addition to the system's certificates.
                          maxLength: 65536
                          type: string
                        checksum:
                          description: Checksum is the checksum of the file before
                            decompression, as "sha256:HEX".
                          maxLength: 71
                          pattern: ^sha256:[0-9a-fA-F]{64}$
                          type: string
                        index:
                          description: |-
                            Index is the checksum of the chunk index in a file that "catalog add" wrote, as "sha256:HEX". If it is set, the
                            node fetches only the chunks that it lacks.
                          maxLength: 71
                          pattern: ^sha256:[0-9a-fA-F]{64}$
                          type: string
                        patches:
                          description: Patches let a node build its missing chunks
                            out of an older image. They are used only if index is
                            set.
                          items:
                            description: Patch describes a file that lets a node build
                              a new image from an older image. "catalog add --from"
                              writes patches.
                            properties:
                              from:
                                description: From is the version of the older image,
                                  if the catalog knows it.
                                maxLength: 128
                                type: string
                              index:
                                description: Index is the checksum of the patch's
                                  own index, as "sha256:HEX".
                                maxLength: 71
                                pattern: ^sha256:[0-9a-fA-F]{64}$
                                type: string
                              size:
                                description: Size is the patch's size in bytes.
                                format: int64
                                minimum: 1
                                type: integer
                              suffix:
                                description: Suffix is appended to the path of the
                                  image's URL to give the patch's URL.
                                maxLength: 64
                                pattern: ^[-.0-9A-Za-z_]+$
                                type: string
                              total:
                                description: 'Total is the download size in bytes
                                  for a node on the older image: the patch plus the
                                  image''s index.'
                                format: int64
                                type: integer
                            required:
                            - index
                            - size
                            - suffix
                            type: object
                          maxItems: 8
                          type: array
                          x-kubernetes-list-type: atomic
                        pull:
                          description: Pull lists the container images that this version
                            starts. While a node stages, it pulls those of which it
                            has another tag.
                          items:
                            maxLength: 512
                            type: string
                          maxItems: 128
                          type: array
                          x-kubernetes-list-type: atomic
                        url:
                          description: URL is an http, https or file address of a
                            raw, gzip, zstd, xz or bzip2 image.
                          maxLength: 4096
                          pattern: ^(https?|file)://.+
                          type: string
                        version:
                          description: Version is the OS version that a node reports
                            when it runs the image.
                          maxLength: 128
                          minLength: 1
                          type: string
                      required:
                      - version
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  kubernetes:
                    description: Kubernetes is the Kubernetes version in the images,
                      if the catalog states it.
                    type: string
                  upgradeUID:
                    description: UpgradeUID identifies the OSUpgrade that the release
                      was resolved for. A copy of that upgrade reads the catalog again.
                    type: string
                  version:
                    description: Version is the release's version.
                    type: string
                required:
                - images
                - upgradeUID
                - version
                type: object
              retries:
                description: Retries is a counter. Increase it to retry an upgrade
                  that failed before it started.
                format: int32
                minimum: 0
                type: integer
              skipNodes:
                description: SkipNodes lists nodes to exclude. They do not count against
                  maxUnavailable.
                items:
                  maxLength: 253
                  type: string
                maxItems: 5000
                type: array
                x-kubernetes-list-type: set
              soak:
                default: 2m
                description: Soak is how long a rebooted node and its workloads must
                  stay Ready before the new image is made permanent.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 5m
                  rule: duration(self) >= duration('0s')
              undo:
                description: |-
                  Undo names the upgrade that a Rollback undoes. That upgrade is aborted if unfinished. If undo is unset, a Rollback waits for any
                  rollout in progress, and then undoes the last upgrade that rebooted a node.
                maxLength: 63
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              version:
                description: Version is a version or a channel in the catalog, such
                  as "stable".
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a version such as v1.35.3, or stable
                  rule: self.matches('^[0-9A-Za-z][0-9A-Za-z._+-]*$')
                - message: 'is immutable: an OSUpgrade runs once, so use an OSUpgradePolicy
                    for a version that changes'
                  rule: self == oldSelf
              windows:
                description: Windows are the times at which a node's disruption may
                  start. An empty list means any time.
                items:
                  description: Window is a weekly maintenance window, in wall-clock
                    time.
                  properties:
                    days:
                      description: Days are the days on which the window opens, such
                        as Sat or Mon-Fri. An empty list means every day.
                      items:
                        pattern: ^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)(-(Mon|Tue|Wed|Thu|Fri|Sat|Sun))?$
                        type: string
                      maxItems: 7
                      type: array
                      x-kubernetes-list-type: atomic
                    end:
                      description: End is when the window closes, as HH:MM. If End
                        is not after Start, the window closes on the next day.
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
            x-kubernetes-validations:
            - fieldPath: .abort
              message: an abort cannot be taken back
              rule: '!has(oldSelf.abort) || !oldSelf.abort || (has(self.abort) &&
                self.abort)'
            - fieldPath: .action
              message: is immutable
              rule: 'has(self.action) ? (has(oldSelf.action) ? self.action == oldSelf.action
                : self.action == ''Upgrade'') : (!has(oldSelf.action) || oldSelf.action
                == ''Upgrade'')'
            - fieldPath: .version
              message: is required for an Upgrade, and for no other action
              rule: has(self.version) == (!has(self.action) || self.action == 'Upgrade')
            - fieldPath: .catalog
              message: is required for an Upgrade, and for no other action
              rule: has(self.catalog) == (!has(self.action) || self.action == 'Upgrade')
            - fieldPath: .ifRequired
              message: is for the action Reboot alone
              rule: '!has(self.ifRequired) || !self.ifRequired || (has(self.action)
                && self.action == ''Reboot'')'
            - fieldPath: .undo
              message: is for the action Rollback alone
              rule: '!has(self.undo) || (has(self.action) && self.action == ''Rollback'')'
            - fieldPath: .drill
              message: is for the action Upgrade alone
              rule: '!has(self.drill) || !self.drill || !has(self.action) || self.action
                == ''Upgrade'''
            - fieldPath: .drill
              message: is immutable
              rule: (has(self.drill) && self.drill) == (has(oldSelf.drill) && oldSelf.drill)
          status:
            default:
              observedGeneration: -1
            description: Status is the rollout's progress.
            properties:
              active:
                description: Active counts the nodes that are draining, rebooting
                  or being verified.
                format: int32
                type: integer
              awaitingCatalog:
                description: AwaitingCatalog is set while an unreachable catalog keeps
                  the upgrade queued. Such an upgrade blocks no other upgrade.
                type: boolean
              canaryPassedAt:
                description: CanaryPassedAt is when the rollout paused because its
                  canary nodes had passed.
                format: date-time
                type: string
              checksum:
                description: Checksum is the checksum of the image whose catalog entry
                  names no architecture.
                type: string
              checksums:
                additionalProperties:
                  type: string
                description: Checksums maps each architecture to the checksum of its
                  image.
                type: object
              conditions:
                description: Conditions are Progressing, Succeeded, Failed, Ready,
                  Reconciling and Stalled.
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
              failed:
                description: Failed counts the nodes in the phase Failed or RolledBack.
                format: int32
                type: integer
              haltedBy:
                description: HaltedBy describes the failure that has halted the rollout.
                properties:
                  cause:
                    description: Cause says whose fault it was.
                    enum:
                    - Image
                    - Site
                    - Unknown
                    type: string
                  nextTryAt:
                    description: NextTryAt is when the upgrade's policy will retry.
                      It is not set if only a person can.
                    format: date-time
                    type: string
                  node:
                    description: Node is the node that has failed.
                    type: string
                  phase:
                    description: Phase is that node's phase.
                    enum:
                    - Pending
                    - Staging
                    - Staged
                    - Draining
                    - Rebooting
                    - Verifying
                    - Succeeded
                    - Skipped
                    - RolledBack
                    - Failed
                    type: string
                required:
                - cause
                - node
                - phase
                type: object
              indexes:
                additionalProperties:
                  type: string
                description: Indexes maps each image's checksum to the checksum of
                  its chunk index.
                type: object
              kubernetes:
                description: Kubernetes is the Kubernetes version in the target image,
                  if the catalog states it.
                type: string
              message:
                description: Message says what the rollout is doing or waiting for.
                type: string
              nodes:
                description: Nodes lists the nodes that were selected at the start,
                  in rollout order.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              peerToken:
                description: PeerToken authenticates the rollout's agents to each
                  other.
                type: string
              phase:
                description: Phase summarizes the rollout.
                enum:
                - Queued
                - Running
                - Paused
                - Succeeded
                - Failed
                - Aborted
                type: string
              skipped:
                description: Skipped counts the nodes that were skipped or needed
                  no change.
                format: int32
                type: integer
              startedAt:
                description: StartedAt is when the rollout left the queue.
                format: date-time
                type: string
              succeeded:
                description: Succeeded counts the nodes on which spec.action has succeeded.
                format: int32
                type: integer
              total:
                description: Total counts the selected nodes.
                format: int32
                type: integer
              updatedAt:
                description: UpdatedAt is when this status last changed.
                format: date-time
                type: string
              version:
                description: Version is the version that spec.version resolved to
                  when the rollout started.
                type: string
              workersFirst:
                description: WorkersFirst is set if workers are rebooted before control-plane
                  nodes.
                type: boolean
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
