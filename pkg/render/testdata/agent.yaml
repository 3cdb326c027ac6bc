- apiVersion: v1
  data:
    format: "2"
    objects: |
      ClusterRole/monok8s-agent-evidence
      ServiceAccount/monok8s-agent-evidence
      ClusterRoleBinding/monok8s-agent-evidence
      ValidatingAdmissionPolicy/monok8s-agent
      ValidatingAdmissionPolicyBinding/monok8s-agent
      ServiceAccount/monok8s-agent
      ClusterRole/monok8s-agent
      ClusterRoleBinding/monok8s-agent
      ResourceQuota/monok8s-agent
      DaemonSet/monok8s-agent
    settings: |
      {}
    version: v0.0.0-dev
  kind: ConfigMap
  metadata:
    labels:
      app.kubernetes.io/component: agent
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-agent
      app.kubernetes.io/part-of: monok8s
    name: monok8s-agent-settings
    namespace: mono-system
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    labels:
      app.kubernetes.io/component: agent
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-agent
      app.kubernetes.io/part-of: monok8s
    name: monok8s-agent-evidence
  rules:
  - nonResourceURLs:
    - /v1/evidence
    verbs:
    - get
- apiVersion: v1
  kind: ServiceAccount
  metadata:
    labels:
      app.kubernetes.io/component: agent
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-agent
      app.kubernetes.io/part-of: monok8s
    name: monok8s-agent-evidence
    namespace: mono-system
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    labels:
      app.kubernetes.io/component: agent
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-agent
      app.kubernetes.io/part-of: monok8s
    name: monok8s-agent-evidence
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: monok8s-agent-evidence
  subjects:
  - kind: ServiceAccount
    name: monok8s-agent-evidence
    namespace: mono-system
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    labels:
      app.kubernetes.io/component: agent
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-agent
      app.kubernetes.io/part-of: monok8s
    name: monok8s-agent
  spec:
    failurePolicy: Fail
    matchConditions:
    - expression: request.userInfo.username == 'system:serviceaccount:mono-system:monok8s-agent'
      name: is-agent
    matchConstraints:
      matchPolicy: Equivalent
      namespaceSelector: {}
      objectSelector: {}
      resourceRules:
      - apiGroups:
        - monok8s.io
        apiVersions:
        - '*'
        operations:
        - UPDATE
        resources:
        - osupgradeprogresses/status
        scope: '*'
      - apiGroups:
        - monok8s.io
        apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        resources:
        - osnodes
        scope: '*'
    validations:
    - expression: |-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) ==
        [request.resource.resource == 'osnodes' ? object.metadata.name : dyn(oldObject).spec.nodeName]
      message: an agent may report only on its own node
      reason: Forbidden
    - expression: |-
        request.resource.resource == 'osnodes' ||
        dyn(object).?status.?phase == dyn(oldObject).?status.?phase &&
        dyn(object).?status.?attempt == dyn(oldObject).?status.?attempt &&
        dyn(object).?status.?reason == dyn(oldObject).?status.?reason &&
        dyn(object).?status.?message == dyn(oldObject).?status.?message &&
        dyn(object).?status.?cause == dyn(oldObject).?status.?cause &&
        dyn(object).?status.?nextTryAt == dyn(oldObject).?status.?nextTryAt &&
        dyn(object).?status.?since == dyn(oldObject).?status.?since &&
        dyn(object).?status.?phases == dyn(oldObject).?status.?phases &&
        dyn(object).?status.?seenBytes == dyn(oldObject).?status.?seenBytes &&
        dyn(object).?status.?draining == dyn(oldObject).?status.?draining &&
        dyn(object).?status.?resolvesNames == dyn(oldObject).?status.?resolvesNames &&
        dyn(object).?status.?gate == dyn(oldObject).?status.?gate
      message: an agent may change only status.agent
      reason: Forbidden
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    labels:
      app.kubernetes.io/component: agent
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-agent
      app.kubernetes.io/part-of: monok8s
    name: monok8s-agent
  spec:
    policyName: monok8s-agent
    validationActions:
    - Deny
- apiVersion: v1
  automountServiceAccountToken: true
  kind: ServiceAccount
  metadata:
    labels:
      app.kubernetes.io/component: agent
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-agent
      app.kubernetes.io/part-of: monok8s
    name: monok8s-agent
    namespace: mono-system
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    labels:
      app.kubernetes.io/component: agent
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-agent
      app.kubernetes.io/part-of: monok8s
    name: monok8s-agent
  rules:
  - apiGroups:
    - monok8s.io
    resources:
    - osupgradeprogresses
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - monok8s.io
    resources:
    - osupgradeprogresses/status
    verbs:
    - patch
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - get
  - apiGroups:
    - discovery.k8s.io
    resourceNames:
    - kubernetes
    resources:
    - endpointslices
    verbs:
    - get
  - apiGroups:
    - monok8s.io
    resources:
    - osnodes
    verbs:
    - list
    - watch
    - create
    - update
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
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    labels:
      app.kubernetes.io/component: agent
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-agent
      app.kubernetes.io/part-of: monok8s
    name: monok8s-agent
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: monok8s-agent
  subjects:
  - kind: ServiceAccount
    name: monok8s-agent
    namespace: mono-system
- apiVersion: v1
  kind: ResourceQuota
  metadata:
    labels:
      app.kubernetes.io/component: agent
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-agent
      app.kubernetes.io/part-of: monok8s
    name: monok8s-agent
    namespace: mono-system
  spec:
    hard:
      pods: 1M
    scopeSelector:
      matchExpressions:
      - operator: In
        scopeName: PriorityClass
        values:
        - system-node-critical
- apiVersion: apps/v1
  kind: DaemonSet
  metadata:
    labels:
      app.kubernetes.io/component: agent
      app.kubernetes.io/managed-by: kubectl-monok8s
      app.kubernetes.io/name: monok8s-agent
      app.kubernetes.io/part-of: monok8s
    name: monok8s-agent
    namespace: mono-system
  spec:
    selector:
      matchLabels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/name: monok8s-agent
    template:
      metadata:
        labels:
          app.kubernetes.io/component: agent
          app.kubernetes.io/managed-by: kubectl-monok8s
          app.kubernetes.io/name: monok8s-agent
          app.kubernetes.io/part-of: monok8s
      spec:
        automountServiceAccountToken: true
        containers:
        - args:
          - agent
          env:
          - name: NODE_NAME
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: spec.nodeName
          - name: POD_IP
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: status.podIP
          image: localhost/monok8s/node-control:v0.0.0-dev
          imagePullPolicy: Never
          livenessProbe:
            failureThreshold: 3
            httpGet:
              path: /healthz
              port: http
            initialDelaySeconds: 5
            periodSeconds: 60
            timeoutSeconds: 2
          name: agent
          ports:
          - containerPort: 8080
            name: http
            protocol: TCP
          - containerPort: 8081
            name: peers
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
            privileged: true
            readOnlyRootFilesystem: true
            runAsUser: 0
          terminationMessagePolicy: FallbackToLogsOnError
        hostPID: true
        nodeSelector:
          monok8s.io/node-control: "true"
        priorityClassName: system-node-critical
        serviceAccountName: monok8s-agent
        tolerations:
        - operator: Exists
    updateStrategy:
      rollingUpdate:
        maxSurge: 0
        maxUnavailable: 100%
      type: RollingUpdate
