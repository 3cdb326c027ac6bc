---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: osnodes.monok8s.io
spec:
  group: monok8s.io
  names:
    categories:
    - monok8s
    kind: OSNode
    listKind: OSNodeList
    plural: osnodes
    shortNames:
    - osn
    singular: osnode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.idleSlot.version
      name: Idle
      type: string
    - jsonPath: .status.conditions[?(@.type=="Upgradable")].status
      name: Upgradable
      type: string
    - jsonPath: .status.conditions[?(@.type=="Upgradable")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          OSNode reports what a node runs. It has the same name as the Node, and is deleted with the Node. Only the node's agent writes the OSNode,
          and only when something has changed.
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
          status:
            description: Status is the agent's report. It is valid only while its
              bootID matches the Node's.
            properties:
              actions:
                description: Actions is unused.
                items:
                  description: Action is the operation that a rollout performs on
                    each node.
                  enum:
                  - Upgrade
                  - Rollback
                  - Reboot
                  type: string
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              agentVersion:
                description: AgentVersion is the agent's build version. The node is
                  upgradable only if the controller has the same version.
                maxLength: 128
                type: string
              architecture:
                description: Architecture is the node's CPU architecture, spelled
                  as in the label kubernetes.io/arch.
                maxLength: 32
                type: string
              bootID:
                description: BootID is the node's boot ID when the agent wrote this
                  status.
                maxLength: 128
                type: string
              checksum:
                description: Checksum is the running image's checksum, if the agent
                  wrote the image from a whole file.
                maxLength: 71
                type: string
              conditions:
                description: Conditions holds the Upgradable condition.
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
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              connectedAt:
                description: |-
                  ConnectedAt is when the agent of a k3s or k0s worker last reconnected to the API server. The agent knows by it whether the cluster's
                  state has gone back.
                format: date-time
                type: string
              datastore:
                description: Datastore is set on a k3s or k0s server, unless its datastore
                  is external or was not found.
                properties:
                  noRoom:
                    description: NoRoom says how much space is needed for a copy,
                      if that much is not free.
                    maxLength: 8192
                    type: string
                  path:
                    description: Path is SQLite's file, or etcd's folder "member".
                    maxLength: 4096
                    type: string
                  shared:
                    description: Shared is set if etcd has members on other machines.
                    type: boolean
                required:
                - path
                type: object
              idleSlot:
                description: IdleSlot is the slot that is not running, which an upgrade
                  overwrites.
                properties:
                  bytes:
                    description: Bytes is the slot's size.
                    format: int64
                    type: integer
                  checksum:
                    description: Checksum is the checksum of the slot's image, if
                      the agent wrote the image from a whole file.
                    maxLength: 71
                    type: string
                  index:
                    description: Index is the checksum of the image's chunk index,
                      if the agent wrote the image from chunks.
                    maxLength: 71
                    type: string
                  path:
                    description: Path is the slot's device or file. Path and Bytes
                      are empty if the boot hook writes the slots itself.
                    maxLength: 4096
                    type: string
                  previous:
                    description: Previous is set if the slot still holds the image
                      that the node ran before its last upgrade.
                    type: boolean
                  version:
                    description: Version is the version of the slot's image, if known.
                    maxLength: 128
                    type: string
                required:
                - bytes
                - path
                type: object
              index:
                description: Index is the checksum of the running image's index, if
                  the agent wrote the image from chunks.
                maxLength: 71
                type: string
              lastDrill:
                description: LastDrill is the outcome of the node's last drill.
                properties:
                  at:
                    description: At is when the result was recorded, by the node's
                      clock.
                    format: date-time
                    type: string
                  passed:
                    type: boolean
                required:
                - at
                - passed
                type: object
              network:
                description: Network is a hash that identifies the node's default
                  router. A node with no zone label copies images only from nodes
                  with the same hash.
                maxLength: 64
                type: string
              peerAddress:
                description: PeerAddress is the IP and port, if any, at which the
                  agent serves chunks to its peers.
                maxLength: 64
                type: string
              program:
                description: Program is set if the node has the hook from "hook install".
                maxLength: 32
                type: string
              rebootRequired:
                description: RebootRequired is set if the node has the file /run/reboot-required.
                type: boolean
              version:
                description: Version is the running OS version, as the boot hook reports
                  it.
                maxLength: 128
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
