# What a release stored. Never change this file.
apiVersion: v1
kind: ConfigMap
metadata:
  name: monok8s-controller-settings
  namespace: mono-system
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/managed-by: kubectl-monok8s
    app.kubernetes.io/name: monok8s-controller
    app.kubernetes.io/part-of: monok8s
data:
  format: "2"
  version: v1.1.0
  objects: |
    ServiceAccount/monok8s-controller
    Deployment/monok8s-controller
  settings: |
    image: registry.example/monok8s:v1
    noProxy: .lan
    proxy: http://user:hunter%402@proxy.example:3128
