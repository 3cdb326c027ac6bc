apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/managed-by: kubectl-monok8s
    app.kubernetes.io/name: monok8s
    app.kubernetes.io/part-of: monok8s
    pod-security.kubernetes.io/enforce: privileged
  name: mono-system
