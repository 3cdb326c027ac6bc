# A policy as f05b1af stored it, after its upgrade had failed and been deleted.
apiVersion: monok8s.io/v1alpha1
kind: OSUpgradePolicy
metadata:
  name: default
spec:
  catalog:
    inline: |
      stable: v1.34.4
      images:
      - {version: v1.34.4, url: 'http://10.240.0.1:8099/v1.34.4.gz', checksum: 'sha256:08c85168b2844aa1653e144030a7dde04053cd94660b9b9de80863c19886d040'}
      - {version: v1.34.5, url: 'http://10.240.0.1:8099/v1.34.5.gz', checksum: 'sha256:fc178ac7de2fc71de496475f34f8de8cde0a6d32f6c03055be0d5e0bf15d5846'}
      - {version: v1.34.6, url: 'http://10.240.0.1:8099/v1.34.6.gz', checksum: 'sha256:e27d43a816a9c45808879431b76bb8e783987a428b1d322713e54a342c105b1e'}
  interval: 1h0m0s
  template:
    drain:
      timeout: 10m0s
    gate:
      timeout: 10m0s
    maxUnavailable: 1
    nodeTimeout: 30m0s
    soak: 0s
  version: stable
status:
  behind:
  - node-1
  - node-2
  conditions:
  - lastTransitionTime: "2027-01-02T15:00:20Z"
    message: ""
    observedGeneration: 1
    reason: Rejected
    status: "False"
    type: Ready
  - lastTransitionTime: "2027-01-02T15:03:48Z"
    message: ""
    observedGeneration: 1
    reason: Rejected
    status: "False"
    type: Reconciling
  - lastTransitionTime: "2027-01-02T15:03:48Z"
    message: v1.34.4 failed in this cluster (see upgrade default-1), so the policy
      will not try it again unless you run kubectl monok8s upgrade retry
    observedGeneration: 1
    reason: Rejected
    status: "True"
    type: Stalled
  image: 4273ea74fc9a5d0b
  lastCheckedAt: "2027-01-02T15:00:28Z"
  message: v1.34.4 failed in this cluster (see upgrade default-1), so the policy will
    not try it again unless you run kubectl monok8s upgrade retry
  observedGeneration: 1
  rejected:
  - createdAt: "2027-01-02T15:00:20Z"
    image: 4273ea74fc9a5d0b
    outcome: failed
    upgrade: default-1
    version: v1.34.4
  serialSource: 8855c6119660c614
  version: v1.34.4
