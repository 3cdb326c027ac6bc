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
          OSUpgradeProgress holds a request to one node's agent, and the result. The controller creates such an object for each selected node. You
          can also write one by hand.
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
                description: Action is what the agent must do. The default is Upgrade.
                enum:
                - Upgrade
                - Rollback
                - Reboot
                type: string
              attempt:
                default: 1
                description: Attempt is a counter. Increase it to try again. Each
                  attempt reboots the node at most once.
                format: int32
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: can only be raised
                  rule: self >= oldSelf
              boots:
                description: Boots counts how many times the node has been told to
                  boot the image.
                format: int32
                type: integer
              copyDatastore:
                description: |-
                  CopyDatastore has the datastore copied before the new version starts, so that a fallback can restore it. The controller sets it for a
                  cluster's only server. The agent refuses the reboot if the copy cannot be made.
                type: boolean
              download:
                description: Download configures how the image is fetched.
                properties:
                  limitRate:
                    description: LimitRate limits the download from the server, in
                      bytes per second. 0 means no limit. A change applies at once.
                    format: int64
                    minimum: 0
                    type: integer
                  peerToken:
                    description: PeerToken authenticates the agent and its peers to
                      each other. Without a token, the agent serves nothing to peers.
                    maxLength: 64
                    type: string
                  peers:
                    description: |-
                      Peers are nodes that have the image. They are tried in order, before the server. The controller does not disrupt
                      the first peer during the download.
                    items:
                      description: Peer is the agent of another node, from which the
                        image can be copied.
                      properties:
                        address:
                          description: Address is the peer's IP address and port.
                          maxLength: 64
                          type: string
                        nodeName:
                          description: NodeName is the name of the peer's node.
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
                description: GoBack makes this attempt roll the node back. The controller
                  sets it after a failed gate, and in a drill.
                properties:
                  awaitDeadlineSeconds:
                    description: |-
                      AwaitDeadlineSeconds is set in a drill. If the board's fallback deadline has not rebooted the node after this long, the agent reboots
                      the node.
                    format: int64
                    minimum: 0
                    type: integer
                  cause:
                    description: Cause is why the node is rolled back.
                    type: string
                  pod:
                    description: Pod is the NAMESPACE/NAME of the pod that failed,
                      if any. The agent keeps the end of that pod's log.
                    maxLength: 317
                    type: string
                  ranSeconds:
                    description: RanSeconds is how long that workload's container
                      last ran before it exited, if it did.
                    format: int64
                    type: integer
                  silent:
                    description: Silent is set if the fault is only that the node
                      stopped answering, as it would with no power.
                    type: boolean
                  suspect:
                    description: Suspect is what the attempt's cause will be, unless
                      the fault is also found on the old image.
                    enum:
                    - Image
                    - Site
                    - Unknown
                    type: string
                  version:
                    description: Version is the OS version to return to.
                    maxLength: 128
                    type: string
                  workload:
                    description: Workload is the workload that failed, if any.
                    properties:
                      namespace:
                        type: string
                      owner:
                        description: |-
                          UID is a type that holds unique ID values, including UUIDs.  Because we
                          don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                          intent and helps make sure that UIDs and names do not get conflated.
                        type: string
                      revision:
                        description: Revision is a label selector for the pods' revision,
                          or "" if they have no revision label.
                        type: string
                    required:
                    - owner
                    type: object
                required:
                - cause
                - version
                type: object
              image:
                description: Image is the image to write to the idle slot. For a Rollback,
                  only its version is set. For a Reboot, it is empty.
                properties:
                  caBundle:
                    description: CABundle holds PEM certificates to trust in addition
                      to the system's certificates.
                    maxLength: 65536
                    type: string
                  checksum:
                    description: Checksum is the checksum of the file before decompression,
                      as "sha256:HEX".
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
                    description: Patches let a node build its missing chunks out of
                      an older image. They are used only if index is set.
                    items:
                      description: Patch describes a file that lets a node build a
                        new image from an older image. "catalog add --from" writes
                        patches.
                      properties:
                        from:
                          description: From is the version of the older image, if
                            the catalog knows it.
                          maxLength: 128
                          type: string
                        index:
                          description: Index is the checksum of the patch's own index,
                            as "sha256:HEX".
                          maxLength: 71
                          pattern: ^sha256:[0-9a-fA-F]{64}$
                          type: string
                        size:
                          description: Size is the patch's size in bytes.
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
                          description: 'Total is the download size in bytes for a
                            node on the older image: the patch plus the image''s index.'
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
                      starts. While a node stages, it pulls those of which it has
                      another tag.
                    items:
                      maxLength: 512
                      type: string
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: atomic
                  url:
                    description: URL is an http, https or file address of a raw, gzip,
                      zstd, xz or bzip2 image.
                    maxLength: 4096
                    pattern: ^(https?|file)://.+
                    type: string
                  version:
                    description: Version is the OS version that a node reports when
                      it runs the image.
                    maxLength: 128
                    minLength: 1
                    type: string
                required:
                - version
                type: object
                x-kubernetes-validations:
                - message: is immutable, except for where it is fetched from
                  rule: self.version == oldSelf.version && has(self.checksum) == has(oldSelf.checksum)
                    && (!has(self.checksum) || self.checksum == oldSelf.checksum)
              nodeName:
                description: NodeName is the node that the request is for.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              order:
                description: Order records the node's state when the reboot was requested.
                  It is set when step becomes Reboot.
                properties:
                  at:
                    description: At is when the request was made.
                    format: date-time
                    type: string
                  bootID:
                    description: BootID is the node's boot ID when the request was
                      made.
                    type: string
                  fromVersion:
                    description: FromVersion is the version that the node would fall
                      back to.
                    type: string
                required:
                - at
                type: object
              retries:
                description: Retries counts the attempts that followed a failure.
                  Going back is not such an attempt.
                format: int32
                type: integer
              rules:
                description: |-
                  Rules is a copy of the OSUpgrade's settings for this node's reboot, so that the node can finish by them if the OSUpgrade is removed by
                  force.
                properties:
                  drain:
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
                    description: Gate configures the health checks that each node
                      must pass. The pods that were ready before the node's drain
                      must become ready again.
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
                  nodeTimeout:
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s
                      rule: duration(self) >= duration('1s')
                type: object
              step:
                description: Step is the last step that the agent may perform. If
                  it is not set, the agent waits.
                enum:
                - Stage
                - Reboot
                type: string
              trial:
                description: |-
                  Trial makes the agent await the controller's verdict before confirming the new slot. It is set when step becomes Reboot. Without
                  a trial, the agent confirms the slot once the node is Ready and passes the hook's health check.
                properties:
                  afterNode:
                    description: AfterNode names the CronJob that checks the rebooted
                      node.
                    type: string
                  cause:
                    description: Cause says whose fault that failure was.
                    enum:
                    - Image
                    - Site
                    - Unknown
                    type: string
                  confirm:
                    description: Confirm tells the agent to make the slot permanent.
                      To reject the slot, the controller instead starts a new attempt
                      with spec.goBack.
                    type: boolean
                  drill:
                    description: Drill is a copy of the OSUpgrade's spec.drill. In
                      a drill, the slot is never confirmed.
                    type: boolean
                  failure:
                    description: 'Failure says why the gate failed, if the slot is
                      confirmed anyway (as with onFailure: Halt). The node then becomes
                      Failed.'
                    type: string
                  renewedAt:
                    description: RenewedAt is when the controller last renewed the
                      trial, which restarts the timeout.
                    format: date-time
                    type: string
                  soak:
                    description: Soak is a copy of the OSUpgrade's spec.soak, so that
                      the trial can finish if the OSUpgrade is removed by force.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration
                      rule: duration(self) >= duration('0s')
                  timeout:
                    description: |-
                      Timeout is how long the agent waits for the controller's verdict before rebooting into the old image. Any change to the trial
                      restarts the wait.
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
            description: Status is the node's progress.
            properties:
              agent:
                description: Agent is the agent's last report.
                properties:
                  attempt:
                    description: Attempt is the spec.attempt that the report describes.
                    format: int32
                    type: integer
                  bootID:
                    description: BootID is the node's boot ID when the agent made
                      the report.
                    maxLength: 128
                    type: string
                  bytes:
                    description: Bytes counts the bytes of the image file obtained
                      so far, from any source.
                    format: int64
                    type: integer
                  bytesPerSecond:
                    description: BytesPerSecond is the recent rate of the download
                      from the server.
                    format: int64
                    type: integer
                  drillPassed:
                    description: DrillPassed is set, in the state Booted, if the board's
                      fallback deadline rebooted the node during a drill.
                    type: boolean
                  evidence:
                    description: Evidence is what the agent knows about the failed
                      boot, if the node is back on its old image.
                    enum:
                    - Fault
                    - FaultRemains
                    - Connected
                    type: string
                  message:
                    description: Message says what the agent is doing, or why it failed.
                    maxLength: 4096
                    type: string
                  restore:
                    description: Restore is set if the node's fallback has taken the
                      cluster's state back.
                    properties:
                      newerData:
                        description: NewerData is the folder on the node that holds
                          the datastore as the trial left it.
                        maxLength: 4096
                        type: string
                      sentBack:
                        description: SentBack is the controller's request to go back,
                          if it had made one. The restore has taken that request out
                          of the cluster.
                        properties:
                          awaitDeadlineSeconds:
                            description: |-
                              AwaitDeadlineSeconds is set in a drill. If the board's fallback deadline has not rebooted the node after this long, the agent reboots
                              the node.
                            format: int64
                            minimum: 0
                            type: integer
                          cause:
                            description: Cause is why the node is rolled back.
                            type: string
                          pod:
                            description: Pod is the NAMESPACE/NAME of the pod that
                              failed, if any. The agent keeps the end of that pod's
                              log.
                            maxLength: 317
                            type: string
                          ranSeconds:
                            description: RanSeconds is how long that workload's container
                              last ran before it exited, if it did.
                            format: int64
                            type: integer
                          silent:
                            description: Silent is set if the fault is only that the
                              node stopped answering, as it would with no power.
                            type: boolean
                          suspect:
                            description: Suspect is what the attempt's cause will
                              be, unless the fault is also found on the old image.
                            enum:
                            - Image
                            - Site
                            - Unknown
                            type: string
                          version:
                            description: Version is the OS version to return to.
                            maxLength: 128
                            type: string
                          workload:
                            description: Workload is the workload that failed, if
                              any.
                            properties:
                              namespace:
                                type: string
                              owner:
                                description: |-
                                  UID is a type that holds unique ID values, including UUIDs.  Because we
                                  don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                                  intent and helps make sure that UIDs and names do not get conflated.
                                type: string
                              revision:
                                description: Revision is a label selector for the
                                  pods' revision, or "" if they have no revision label.
                                type: string
                            required:
                            - owner
                            type: object
                        required:
                        - cause
                        - version
                        type: object
                      to:
                        description: To is the time that the cluster's state went
                          back to, by the node's clock.
                        format: date-time
                        type: string
                    required:
                    - newerData
                    - to
                    type: object
                  runningVersion:
                    description: RunningVersion is the OS version that the node ran
                      when the agent made the report.
                    maxLength: 128
                    type: string
                  secondsLeft:
                    description: SecondsLeft is how long the rest of the download
                      would take at the recent rate.
                    format: int64
                    type: integer
                  sources:
                    description: Sources says where the bytes obtained so far came
                      from.
                    properties:
                      idleSlot:
                        description: IdleSlot counts the bytes that the idle slot
                          already held, such as from an earlier attempt.
                        format: int64
                        type: integer
                      peers:
                        description: Peers counts the bytes that other nodes sent.
                        format: int64
                        type: integer
                      runningSlot:
                        description: RunningSlot counts the bytes copied from the
                          running slot, plus the bytes saved by using a patch.
                        format: int64
                        type: integer
                      server:
                        description: Server counts the bytes that were downloaded
                          from the server.
                        format: int64
                        type: integer
                    type: object
                  state:
                    description: State is the agent's progress.
                    enum:
                    - Staging
                    - Staged
                    - Rebooting
                    - Trial
                    - Booted
                    - Failed
                    type: string
                  totalBytes:
                    description: TotalBytes is the size of the image's file, if known.
                    format: int64
                    type: integer
                type: object
              attempt:
                description: Attempt is the spec.attempt that the phase describes.
                format: int32
                type: integer
              cause:
                description: Cause says whose fault it was, once the attempt has failed.
                enum:
                - Image
                - Site
                - Unknown
                type: string
              draining:
                description: Draining holds the UIDs of the pods to evict, recorded
                  when the drain began.
                items:
                  description: |-
                    UID is a type that holds unique ID values, including UUIDs.  Because we
                    don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                    intent and helps make sure that UIDs and names do not get conflated.
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              gate:
                description: Gate records which pods must be ready after the node's
                  reboot, and the progress of checking them. It is kept across attempts.
                properties:
                  addOns:
                    description: AddOns describes the workloads in kube-system that
                      were working.
                    properties:
                      everywhere:
                        description: Everywhere is set if they are watched on every
                          node, and not only on this one.
                        type: boolean
                      unready:
                        additionalProperties:
                          format: int32
                          type: integer
                        description: Unready maps each workload's name to how many
                          of its pods were not ready.
                        type: object
                    type: object
                  attempt:
                    description: Attempt is the last attempt that reached the post-reboot
                      checks.
                    format: int32
                    type: integer
                  drainedAt:
                    description: DrainedAt is when the wait for the evicted workloads
                      began.
                    format: date-time
                    type: string
                  evictPinned:
                    description: EvictPinned is set once the drain may evict pinned
                      pods, which it evicts last.
                    type: boolean
                  finalCheck:
                    description: FinalCheck tracks the check that the kubelet still
                      works after the soak.
                    properties:
                      lease:
                        description: Lease is the renewTime of the node's Lease when
                          this check began, or "" if there was no Lease.
                        type: string
                      since:
                        description: Since is when this check began.
                        format: date-time
                        type: string
                    required:
                    - since
                    type: object
                  flaky:
                    additionalProperties:
                      format: int32
                      type: integer
                    description: Flaky maps each workload that was restarting now
                      and then on the old image to how many seconds its pods ran between
                      restarts.
                    type: object
                  fromKubelet:
                    description: FromKubelet is the node's kubelet version before
                      the drain.
                    type: string
                  fromVersion:
                    description: FromVersion is the node's OS version before the drain.
                    type: string
                  ignoresOldImage:
                    description: IgnoresOldImage is set if replicas that fail on nodes
                      with the old image do not count.
                    type: boolean
                  lapses:
                    description: Lapses counts how many times a fault has interrupted
                      the soak.
                    format: int32
                    type: integer
                  passed:
                    description: Passed is set if the node had passed this gate before
                      it failed.
                    type: boolean
                  pods:
                    description: Pods lists the pods that were ready on the node,
                      and that the drain does not evict.
                    items:
                      description: ExpectedPod is a pod that must be ready again after
                        the reboot, unless someone deletes or redeploys it.
                      properties:
                        container:
                          description: Container is a prefix of the ID that the pod's
                            first container had before the reboot. A pod status that
                            still shows this ID is stale.
                          type: string
                        key:
                          description: |-
                            Key identifies the pod across a reboot. It is NAMESPACE/NAME, or NAMESPACE/daemonset/NAME for a DaemonSet's pod. "@REVISION" is
                            appended if the pod has a revision label.
                          type: string
                        owner:
                          description: Owner is the DaemonSet of a DaemonSet pod,
                            the Node of a static pod, and empty for other pods.
                          properties:
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                            revision:
                              description: Revision is the DaemonSet template generation
                                or the StatefulSet revision from which the pod was
                                created.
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
                    description: Replicas lists the workloads that had a ready pod
                      on the node. The gate counts their ready pods on all nodes.
                    items:
                      description: ExpectedReplicas records how many pods of one owner
                        and revision were ready and unready before the drain.
                      properties:
                        evicted:
                          description: Evicted counts the owner's pods that the drain
                            evicts.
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
                          description: Proven is set if, before the drain, one of
                            the owner's pods was ready on an upgraded node.
                          type: boolean
                        ready:
                          format: int32
                          type: integer
                        revision:
                          description: Revision is a label selector for the pods'
                            revision, or "" if they have no revision label.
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
                    description: Restarts holds the checked pods' nonzero restart
                      counts from when the latest soak began.
                    type: object
                  since:
                    description: Since is when the post-reboot checks began.
                    format: date-time
                    type: string
                  soaked:
                    description: Soaked is set once the soak has begun, even if it
                      is later interrupted.
                    type: boolean
                type: object
              message:
                description: Message says what the node waits for, or what went wrong.
                type: string
              nextTryAt:
                description: NextTryAt is when a policy will retry the failed attempt.
                  The retry also waits for the node and its agent to be up.
                format: date-time
                type: string
              phase:
                description: Phase summarizes the node's progress, as the controller
                  sees it. An object written by hand has no phase.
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
                description: Phases lists when the node entered each phase. A retry
                  clears the list.
                items:
                  description: PhaseTime records when a node entered a phase.
                  properties:
                    at:
                      format: date-time
                      type: string
                    phase:
                      description: NodePhase summarizes a node's progress, as the
                        controller sees it.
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
                description: Reason gives more detail about some phases.
                maxLength: 64
                type: string
              resolvesNames:
                description: ResolvesNames is set if the test pod could use the cluster's
                  DNS on the old image. It is kept across attempts.
                type: boolean
              seenBytes:
                description: SeenBytes is the value of agent.bytes that the controller
                  last noted. It is used to detect stalled staging.
                format: int64
                type: integer
              since:
                description: |-
                  Since is when the phase, reason or attempt last changed, or when seenBytes last increased during staging.
                  Timeouts and the soak count from this time.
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
