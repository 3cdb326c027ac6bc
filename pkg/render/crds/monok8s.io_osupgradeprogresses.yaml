---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: osupgradeprogresses.monok8s.io
spec:
  group: monok8s.io
  names:
    categories:
    - monok8s
    kind: OSUpgradeProgress
    listKind: OSUpgradeProgressList
    plural: osupgradeprogresses
    shortNames:
    - osup
    singular: osupgradeprogress
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .spec.image.version
      name: Version
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.agent.state
      name: Agent
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          OSUpgradeProgress is a request to one node's agent, and what came of it.
          The controller makes one per selected node; one written by hand works too.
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
            description: Spec is the request.
            properties:
              action:
                description: Action is what the agent is to do. The default is Upgrade.
                enum:
                - Upgrade
                - Rollback
                - Reboot
                type: string
              attempt:
                default: 1
                description: Attempt is raised to try again. Each attempt reboots
                  the node at most once.
                format: int32
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: can only be raised
                  rule: self >= oldSelf
              download:
                description: Download says how the image is to be fetched.
                properties:
                  limitRate:
                    description: LimitRate is the most bytes a second to download
                      from the server. A change applies at once.
                    format: int64
                    minimum: 0
                    type: integer
                  peerToken:
                    description: PeerToken authenticates the agent and its peers to
                      each other. Without it the agent serves nothing.
                    maxLength: 64
                    type: string
                  peers:
                    description: Peers have the image, and are tried in order before
                      the server. The first peer is not disrupted meanwhile.
                    items:
                      description: Peer is another node's agent.
                      properties:
                        address:
                          description: Address is its IP and port.
                          maxLength: 64
                          type: string
                        nodeName:
                          description: NodeName is its node.
                          maxLength: 253
                          type: string
                      required:
                      - address
                      - nodeName
                      type: object
                    maxItems: 8
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              goBack:
                description: GoBack makes this attempt a Rollback. The controller
                  sets it for a node that has failed its gate.
                properties:
                  awaitDeadlineSeconds:
                    description: AwaitDeadlineSeconds is set in a drill. The agent
                      then waits that long for the board's own deadline, before it
                      reboots the node itself.
                    format: int64
                    minimum: 0
                    type: integer
                  cause:
                    description: Cause is why the gate failed.
                    type: string
                  pod:
                    description: Pod is the namespace and the name of the pod that
                      failed, if one did. The agent keeps the end of its log.
                    maxLength: 317
                    type: string
                  version:
                    description: Version is that of the image which the node ran before.
                    maxLength: 128
                    type: string
                required:
                - cause
                - version
                type: object
              image:
                description: Image is what to write to the idle slot. A Rollback has
                  only its version, and a Reboot has none.
                properties:
                  caBundle:
                    description: CABundle is PEM certificates to trust beside the
                      system's.
                    maxLength: 65536
                    type: string
                  checksum:
                    description: Checksum is "sha256:HEX", of the file as served.
                    maxLength: 71
                    pattern: ^sha256:[0-9a-fA-F]{64}$
                    type: string
                  index:
                    description: Index is "sha256:HEX", of the index in a file that
                      catalog add wrote. With it, only the chunks that the node lacks
                      are fetched.
                    maxLength: 71
                    pattern: ^sha256:[0-9a-fA-F]{64}$
                    type: string
                  patches:
                    description: Patches build the chunks that a node lacks from an
                      older image. They need Index.
                    items:
                      description: Patch is a file that catalog add --from wrote.
                      properties:
                        from:
                          description: From is the version of the older image, if
                            the catalog knows it.
                          maxLength: 128
                          type: string
                        index:
                          description: Index is "sha256:HEX", of the index at the
                            end of the patch.
                          maxLength: 71
                          pattern: ^sha256:[0-9a-fA-F]{64}$
                          type: string
                        size:
                          description: Size is the file's size in bytes.
                          format: int64
                          minimum: 1
                          type: integer
                        suffix:
                          description: Suffix is appended to the path of the image's
                            URL to give the patch's URL.
                          maxLength: 64
                          pattern: ^[-.0-9A-Za-z_]+$
                          type: string
                        total:
                          description: 'Total is what a node that runs the older image
                            fetches: the patch, and the image''s index.'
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
                  url:
                    description: URL is an http, https or file address of a raw, gzip,
                      zstd, xz or bzip2 image.
                    maxLength: 4096
                    pattern: ^(https?|file)://.+
                    type: string
                  version:
                    description: Version is what the node reports when it runs the
                      image.
                    maxLength: 128
                    minLength: 1
                    type: string
                required:
                - version
                type: object
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              nodeName:
                description: NodeName is the node that the request is for.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              order:
                description: Order is set by the controller in the write that sets
                  step to Reboot.
                properties:
                  at:
                    description: At is when the request was made.
                    format: date-time
                    type: string
                  bootID:
                    description: BootID is the boot that the request ends.
                    type: string
                  fromVersion:
                    description: FromVersion is the version that the node would fall
                      back to.
                    type: string
                required:
                - at
                type: object
              step:
                description: Step is how far the agent may go. Without one it does
                  nothing yet.
                enum:
                - Stage
                - Reboot
                type: string
              trial:
                description: Trial is set by the controller in the same write. Without
                  it, the agent confirms the slot as soon as the node is Ready.
                properties:
                  afterNode:
                    description: AfterNode is the rollout's afterNode, repeated for
                      the same reason.
                    type: string
                  confirm:
                    description: Confirm is the verdict that makes the slot permanent.
                      The other verdict is a new attempt with goBack.
                    type: boolean
                  drill:
                    description: Drill is set if the slot must never be confirmed.
                      It is repeated here for the same reason.
                    type: boolean
                  failure:
                    description: Failure says why the gate failed, if the slot is
                      confirmed anyway. The node is then Failed.
                    type: string
                  renewedAt:
                    description: RenewedAt is when the controller last showed that
                      it is still working on the verdict.
                    format: date-time
                    type: string
                  soak:
                    description: Soak is the rollout's soak. It is repeated here so
                      that the trial can be finished if the OSUpgrade is removed by
                      force.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration
                      rule: duration(self) >= duration('0s')
                  timeout:
                    description: |-
                      Timeout is how long the agent waits for a verdict before it reboots the node into the old image.
                      The agent counts by the node's own uptime, from the last change to this trial that it has seen.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s
                      rule: duration(self) >= duration('1s')
                required:
                - renewedAt
                - soak
                - timeout
                type: object
            required:
            - nodeName
            type: object
            x-kubernetes-validations:
            - fieldPath: .attempt
              message: 'a new attempt would reboot an undrained node: remove step
                and order too, or use upgrade retry'
              rule: self.attempt == oldSelf.attempt || !has(oldSelf.order) || !has(self.step)
                || self.step != 'Reboot'
            - fieldPath: .action
              message: is immutable
              rule: has(self.action) == has(oldSelf.action) && (!has(self.action)
                || self.action == oldSelf.action)
            - fieldPath: .goBack
              message: changes only with the attempt
              rule: self.attempt != oldSelf.attempt || (has(self.goBack) == has(oldSelf.goBack)
                && (!has(self.goBack) || self.goBack.version == oldSelf.goBack.version))
            - fieldPath: .image
              message: needs a url and a checksum
              rule: '!has(self.step) || (has(self.action) && self.action != ''Upgrade'')
                || (has(self.image) && has(self.image.url) && has(self.image.checksum))'
          status:
            default: {}
            description: Status is the result.
            properties:
              agent:
                description: Agent is the agent's last report.
                properties:
                  attempt:
                    description: Attempt is the attempt that the report is about.
                    format: int32
                    type: integer
                  bootID:
                    description: BootID is the boot in which the report was made.
                    maxLength: 128
                    type: string
                  bytes:
                    description: Bytes is how much of the image's file has been obtained,
                      from any source.
                    format: int64
                    type: integer
                  bytesPerSecond:
                    description: BytesPerSecond is how fast the server has sent lately.
                    format: int64
                    type: integer
                  drillPassed:
                    description: DrillPassed is set, in Booted, if the board came
                      back by itself while the agent waited for its deadline.
                    type: boolean
                  message:
                    description: Message says what the agent is doing, or why it failed.
                    maxLength: 4096
                    type: string
                  runningVersion:
                    description: RunningVersion is the OS version of that boot.
                    maxLength: 128
                    type: string
                  secondsLeft:
                    description: SecondsLeft is how long the rest would take at that
                      rate.
                    format: int64
                    type: integer
                  sources:
                    description: Sources says where those bytes came from.
                    properties:
                      idleSlot:
                        description: IdleSlot is what the idle slot already held,
                          such as from an earlier attempt or before a restart.
                        format: int64
                        type: integer
                      peers:
                        description: Peers is what other nodes sent.
                        format: int64
                        type: integer
                      runningSlot:
                        description: RunningSlot is what was copied from the running
                          slot, or saved by patching its data.
                        format: int64
                        type: integer
                      server:
                        description: Server is what was downloaded.
                        format: int64
                        type: integer
                    type: object
                  state:
                    description: State is how far the agent has come.
                    enum:
                    - Staging
                    - Staged
                    - Rebooting
                    - Trial
                    - Booted
                    - Failed
                    type: string
                  totalBytes:
                    description: TotalBytes is the size of the download, if the server
                      gave it.
                    format: int64
                    type: integer
                type: object
              attempt:
                description: Attempt is the attempt that the phase is about.
                format: int32
                type: integer
              draining:
                description: Draining holds the UIDs of the pods found when the drain
                  began.
                items:
                  description: |-
                    UID is a type that holds unique ID values, including UUIDs.  Because we
                    don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                    intent and helps make sure that UIDs and names do not get conflated.
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              gate:
                description: Gate is what the node must show after its reboot. It
                  is kept across attempts.
                properties:
                  attempt:
                    description: Attempt is the last attempt in which the gate after
                      the reboot began.
                    format: int32
                    type: integer
                  drainedAt:
                    description: DrainedAt is when the wait for the evicted workloads
                      began.
                    format: date-time
                    type: string
                  evictPinned:
                    description: EvictPinned is set once the drain reaches the pods
                      that may be tied to the node. They are evicted last.
                    type: boolean
                  finalCheck:
                    description: FinalCheck is set at the end of the soak.
                    properties:
                      lease:
                        description: Lease is the renewal time that the Lease had
                          then, or "" if there was no Lease.
                        type: string
                      since:
                        description: Since is when the wait began.
                        format: date-time
                        type: string
                    required:
                    - since
                    type: object
                  fromKubelet:
                    description: FromKubelet is the version of the node's kubelet.
                    type: string
                  fromVersion:
                    description: FromVersion is the version of the node's OS.
                    type: string
                  lapses:
                    description: Lapses counts how often a fault has interrupted the
                      soak.
                    format: int32
                    type: integer
                  pods:
                    description: Pods were ready on the node, and stay there.
                    items:
                      description: ExpectedPod is a pod that must be ready again,
                        unless it is deleted or redeployed.
                      properties:
                        container:
                          description: Container is a prefix of one of its container
                            IDs. A pod status with that ID predates the reboot.
                          type: string
                        key:
                          description: Key is its namespace and name, or its DaemonSet's,
                            and its revision.
                          type: string
                        owner:
                          description: Owner is its DaemonSet, or the Node if it is
                            a static pod.
                          properties:
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                            revision:
                              description: Revision is a DaemonSet's template generation,
                                or a StatefulSet's revision.
                              type: string
                            uid:
                              description: |-
                                UID is a type that holds unique ID values, including UUIDs.  Because we
                                don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                                intent and helps make sure that UIDs and names do not get conflated.
                              type: string
                          required:
                          - kind
                          - name
                          - uid
                          type: object
                      required:
                      - key
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  replicas:
                    description: Replicas are the workloads that had a ready pod on
                      the node, and may replace it on any node.
                    items:
                      description: ExpectedReplicas counts the pods of one owner and
                        revision before the drain.
                      properties:
                        evicted:
                          description: Evicted counts the pods that the drain takes
                            off the node.
                          format: int32
                          type: integer
                        kind:
                          description: Kind is the owner's kind.
                          type: string
                        name:
                          description: Name is the owner's name.
                          type: string
                        namespace:
                          type: string
                        owner:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                        pinned:
                          description: Pinned is set if the pods may be unable to
                            run on another node.
                          type: boolean
                        proven:
                          description: Proven is set if a pod was already ready on
                            a node that this rollout had upgraded.
                          type: boolean
                        ready:
                          format: int32
                          type: integer
                        revision:
                          description: Revision is a label selector, if the pods have
                            a label for it.
                          type: string
                        unready:
                          format: int32
                          type: integer
                      required:
                      - namespace
                      - owner
                      - ready
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  restarts:
                    additionalProperties:
                      format: int32
                      type: integer
                    description: Restarts holds, by pod, how often the watched pods
                      had restarted when the soak last began.
                    type: object
                  since:
                    description: Since is when that gate began.
                    format: date-time
                    type: string
                  soaked:
                    description: Soaked is set once the soak has begun in this gate.
                    type: boolean
                type: object
              message:
                description: Message says what the node waits for, or what went wrong.
                type: string
              phase:
                description: Phase is the controller's result. An object written by
                  hand has none.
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
              phases:
                description: Phases lists when the node entered each phase, since
                  it was last retried.
                items:
                  description: PhaseTime is when a node entered a phase.
                  properties:
                    at:
                      format: date-time
                      type: string
                    phase:
                      description: NodePhase is the controller's result on one node.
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
                  - at
                  - phase
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              reason:
                description: Reason refines the phase, where that matters.
                maxLength: 64
                type: string
              seenBytes:
                description: SeenBytes is how far staging had come at the time in
                  Since.
                format: int64
                type: integer
              since:
                description: Since is when the phase or the reason last changed. Timeouts
                  and the soak count from it.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.nodeName
    served: true
    storage: true
    subresources:
      status: {}
