# What the first release stores, with every field set. Later releases must open it as it is.
apiVersion: v1
kind: ConfigMap
metadata:
  name: monok8s-controller-settings
  labels: {app.kubernetes.io/part-of: monok8s, app.kubernetes.io/managed-by: kubectl-monok8s}
data:
  format: "1"
  version: v0.0.1
  objects: |
    ServiceAccount/since-renamed
  settings: |
    image: registry.example/monok8s:v1
    imagePullSecret: pull
    labels:
      team: edge
    nodeSelector:
      disk: ssd
    replicas: 2
    skipCRDs: true
    tlsSecret: tls
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: since-renamed
  labels: {app.kubernetes.io/part-of: monok8s, app.kubernetes.io/managed-by: kubectl-monok8s}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: monok8s-sshd-settings
  labels: {app.kubernetes.io/part-of: monok8s, app.kubernetes.io/managed-by: kubectl-monok8s}
data:
  format: "1"
  version: v0.0.1
  objects: ""
  settings: |
    authorizedKeys: |
      ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDEy laptop
    hostVar: /var
    sshdHostPort: 2222
    sshdNodes:
    - a
---
apiVersion: monok8s.io/v1alpha1
kind: OSUpgrade
metadata: {name: stored}
spec:
  version: stable
  nodeSelector: {matchLabels: {zone: a}}
  catalog: {configMapRef: {name: os, key: catalog}}
  caBundle: PEM
  maxUnavailable: 10%
  paused: true
  drain: {timeout: 10m, skip: true, force: true, deleteEmptyDirData: true}
  nodeTimeout: 30m
  soak: 1m
  windows: [{days: [Sat], start: "22:00", end: "02:00", timeZone: Europe/Berlin}]
  allowDowngrade: true
  allowSkew: true
  reinstall: true
  skipNodes: [b]
  abort: true
  retries: 1
status:
  {phase: Failed, message: halted, version: v1.35.3, checksum: "sha256:00", nodes: [a, b], total: 2, active: 0, succeeded: 0, skipped: 1,
   failed: 1, startedAt: "2026-12-01T00:00:00Z", updatedAt: "2026-12-01T00:10:00Z", observedGeneration: 3}
---
apiVersion: monok8s.io/v1alpha1
kind: OSUpgradeProgress
metadata: {name: stored-a}
spec:
  nodeName: a
  image: {version: v1.35.3, url: "file:///image", caBundle: PEM, checksum: "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"}
  step: Reboot
  attempt: 2
  order: {at: "2026-12-01T00:05:00Z", bootID: old, fromVersion: v1.34.3}
status:
  {phase: RolledBack, attempt: 2, message: fell back, since: "2026-12-01T00:10:00.000000Z", seenBytes: 1, draining: [uid],
   agent: {state: Booted, attempt: 2, bootID: new, runningVersion: v1.34.3, message: up, bytes: 1, totalBytes: 2}}
