- apiVersion: v1
  data:
    format: "2"
    objects: |
      ServiceAccount/monok8s-controller
      ClusterRole/monok8s-controller
      ClusterRoleBinding/monok8s-controller
      Role/monok8s-controller
      RoleBinding/monok8s-controller
      Service/monok8s-controller
      ClusterRole/monok8s-controller-reader
      ServiceAccount/monok8s-controller-reader
      ClusterRoleBinding/monok8s-probe
      ClusterRole/monok8s-controller-viewer
      Role/monok8s-controller-viewer
      PodDisruptionBudget/monok8s-controller
      Deployment/monok8s-controller
    settings: |
      image: registry.example/monok8s:v1
      imagePullSecret: pull
      labels:
        team: "true"
      nodeSelector:
        disk: ssd
      replicas: 2
      skipCRDs: true
      tlsSecret: tls
    version: v0.0.0-dev
  kind: ConfigMap
  metadata:
    labels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-controller
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-controller-settings
    namespace: other
- apiVersion: v1
  automountServiceAccountToken: true
  kind: ServiceAccount
  metadata:
    labels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-controller
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-controller
    namespace: other
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    labels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-controller
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-controller
  rules:
  - apiGroups:
    - monok8s.io
    resources:
    - osupgrades
    verbs:
    - get
    - list
    - watch
    - patch
    - create
    - delete
  - apiGroups:
    - monok8s.io
    resources:
    - osupgrades/status
    verbs:
    - update
    - patch
  - apiGroups:
    - monok8s.io
    resources:
    - osupgradeprogresses
    verbs:
    - get
    - list
    - watch
    - create
    - patch
  - apiGroups:
    - monok8s.io
    resources:
    - osupgradeprogresses/status
    verbs:
    - update
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - get
    - list
    - watch
    - patch
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - list
  - apiGroups:
    - ""
    resources:
    - pods/eviction
    verbs:
    - create
  - apiGroups:
    - apps
    resources:
    - daemonsets
    verbs:
    - get
  - apiGroups:
    - apps
    resources:
    - deployments
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - create
    - list
  - apiGroups:
    - apiextensions.k8s.io
    resourceNames:
    - osupgrades.monok8s.io
    - osupgradeprogresses.monok8s.io
    - osnodes.monok8s.io
    - osupgradepolicies.monok8s.io
    resources:
    - customresourcedefinitions
    verbs:
    - get
  - apiGroups:
    - authentication.k8s.io
    resources:
    - tokenreviews
    verbs:
    - create
  - apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
  - apiGroups:
    - monok8s.io
    resources:
    - osnodes
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - storage.k8s.io
    resources:
    - volumeattachments
    verbs:
    - list
  - apiGroups:
    - ""
    resources:
    - persistentvolumes
    verbs:
    - get
  - apiGroups:
    - apps
    resources:
    - replicasets
    verbs:
    - get
  - apiGroups:
    - apps
    resources:
    - statefulsets
    verbs:
    - get
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - get
  - apiGroups:
    - monok8s.io
    resources:
    - osupgradepolicies
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - monok8s.io
    resources:
    - osupgradepolicies/status
    verbs:
    - update
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    labels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-controller
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-controller
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: monok8s-controller
  subjects:
  - kind: ServiceAccount
    name: monok8s-controller
    namespace: other
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    labels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-controller
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-controller
    namespace: other
  rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - monok8s-controller
    resources:
    - leases
    verbs:
    - get
    - update
  - apiGroups:
    - ""
    resources:
    - configmaps
    verbs:
    - get
  - apiGroups:
    - apps
    resourceNames:
    - monok8s-controller
    resources:
    - deployments
    verbs:
    - get
    - patch
  - apiGroups:
    - batch
    resources:
    - cronjobs
    verbs:
    - get
  - apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - get
    - create
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - create
    - delete
    - deletecollection
  - apiGroups:
    - ""
    resources:
    - limitranges
    verbs:
    - list
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    labels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-controller
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-controller
    namespace: other
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: monok8s-controller
  subjects:
  - kind: ServiceAccount
    name: monok8s-controller
    namespace: other
- apiVersion: v1
  kind: Service
  metadata:
    labels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-controller
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-controller
    namespace: other
  spec:
    ports:
    - name: https
      port: 8443
      protocol: TCP
      targetPort: https
    selector:
      app.kubernetes.io/component: controller
      app.kubernetes.io/name: monok8s-controller
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    labels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-controller
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-controller-reader
  rules:
  - nonResourceURLs:
    - /metrics
    - /v1/status
    verbs:
    - get
- apiVersion: v1
  kind: ServiceAccount
  metadata:
    labels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-controller
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-controller-reader
    namespace: other
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    labels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-controller
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-probe
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: monok8s-controller-reader
  subjects:
  - kind: ServiceAccount
    name: monok8s-controller-reader
    namespace: other
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    labels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-controller
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-controller-viewer
  rules:
  - apiGroups:
    - ""
    resourceNames:
    - monok8s-sshd
    - monok8s-controller-notifications
    - monok8s-controller-settings
    - monok8s-sshd-settings
    - monok8s-agent-settings
    resources:
    - configmaps
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - namespaces
    - serviceaccounts
    - services
    - resourcequotas
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - pods
    - events
    verbs:
    - list
  - apiGroups:
    - apps
    resources:
    - deployments
    - daemonsets
    - replicasets
    verbs:
    - get
    - list
  - apiGroups:
    - policy
    resources:
    - poddisruptionbudgets
    verbs:
    - get
  - apiGroups:
    - rbac.authorization.k8s.io
    resources:
    - roles
    - rolebindings
    - clusterroles
    - clusterrolebindings
    verbs:
    - get
  - apiGroups:
    - apiextensions.k8s.io
    resources:
    - customresourcedefinitions
    verbs:
    - get
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - validatingadmissionpolicies
    - validatingadmissionpolicybindings
    verbs:
    - get
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - get
  - apiGroups:
    - monok8s.io
    resources:
    - osupgrades
    - osupgradeprogresses
    - osnodes
    - osupgradepolicies
    verbs:
    - get
    - list
    - watch
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    labels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-controller
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-controller-viewer
    namespace: other
  rules:
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - get
    - list
  - apiGroups:
    - ""
    resources:
    - pods/log
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - pods/proxy
    verbs:
    - get
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata:
    labels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-controller
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-controller
    namespace: other
  spec:
    maxUnavailable: 1
    selector:
      matchLabels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: monok8s-controller
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    labels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-controller
      app.kubernetes.io/part-of: monok8s
      team: "true"
    name: monok8s-controller
    namespace: other
  spec:
    replicas: 2
    selector:
      matchLabels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: monok8s-controller
    strategy:
      rollingUpdate:
        maxSurge: 1
        maxUnavailable: 0
      type: RollingUpdate
    template:
      metadata:
        labels:
          app.kubernetes.io/component: controller
          app.kubernetes.io/managed-by: kubectl-monok8s
          app.kubernetes.io/name: monok8s-controller
          app.kubernetes.io/part-of: monok8s
          team: "true"
      spec:
        affinity:
          podAntiAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - podAffinityTerm:
                labelSelector:
                  matchExpressions:
                  - key: app.kubernetes.io/name
                    operator: In
                    values:
                    - node-agent
                    - monok8s-agent
                topologyKey: kubernetes.io/hostname
              weight: 100
        automountServiceAccountToken: true
        containers:
        - args:
          - controller
          - --namespace
          - other
          - --tls-cert-file
          - /tls/tls.crt
          - --tls-private-key-file
          - /tls/tls.key
          env:
          - name: NODE_NAME
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: spec.nodeName
          image: registry.example/monok8s:v1
          imagePullPolicy: IfNotPresent
          livenessProbe:
            failureThreshold: 3
            httpGet:
              path: /healthz
              port: http
            initialDelaySeconds: 5
            periodSeconds: 60
            timeoutSeconds: 2
          name: controller
          ports:
          - containerPort: 8080
            name: http
            protocol: TCP
          - containerPort: 8443
            name: https
            protocol: TCP
          readinessProbe:
            failureThreshold: 3
            httpGet:
              path: /readyz
              port: http
            initialDelaySeconds: 2
            periodSeconds: 5
            timeoutSeconds: 2
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 48Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsGroup: 65532
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /tls
            name: tls
            readOnly: true
        imagePullSecrets:
        - name: pull
        nodeSelector:
          disk: ssd
        serviceAccountName: monok8s-controller
        tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: node.kubernetes.io/unschedulable
          operator: Exists
        - effect: NoSchedule
          key: node-role.kubernetes.io/master
          operator: Exists
        topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/component: controller
              app.kubernetes.io/name: monok8s-controller
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
        volumes:
        - name: tls
          secret:
            secretName: tls
