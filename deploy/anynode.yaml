# Rendered from the Helm chart by `make generate`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: anynode-system
  labels:
    # Helpers mount host paths, which no lower level allows.
    pod-security.kubernetes.io/enforce: privileged
---
# GKE admits critical pods outside kube-system only where a quota covers them; this one is no real limit.
# The controller is critical by default, and so is a helper that deletes on a node under disk pressure.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: anynode-critical-pods
  namespace: "anynode-system"
  labels:
    app.kubernetes.io/name: anynode
    app.kubernetes.io/instance: "anynode"
    app.kubernetes.io/version: "0.1.0"
spec:
  hard:
    pods: 100k
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-cluster-critical, system-node-critical]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: anynode
  namespace: "anynode-system"
  labels:
    app.kubernetes.io/name: anynode
    app.kubernetes.io/instance: "anynode"
    app.kubernetes.io/version: "0.1.0"
---
# Helpers never call the API server: no role is bound to this account, and no token is mounted.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: anynode-helper
  namespace: "anynode-system"
  labels:
    app.kubernetes.io/name: anynode
    app.kubernetes.io/instance: "anynode"
    app.kubernetes.io/version: "0.1.0"
automountServiceAccountToken: false
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: "anynode"
  labels:
    app.kubernetes.io/instance: anynode
    app.kubernetes.io/name: anynode
    app.kubernetes.io/version: 0.1.0
provisioner: local.anynode.io
reclaimPolicy: Delete
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: anynode
  labels:
    app.kubernetes.io/name: anynode
    app.kubernetes.io/instance: "anynode"
    app.kubernetes.io/version: "0.1.0"
rules:
  # A helper's tolerations are copied from its node, and a PV is tied to one of the node's labels.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  # Classes say where and how volumes are made.
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  # PVs are made, read live before data is removed, patched for finalizers and sizes, and deleted.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  # Claims are served, have their selected node set or cleared, and are held while they are cloned.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, update, patch]
  # A resize ends by writing the new size into the claim's status.
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  # A pod with spec.nodeName skips the scheduler, so only the pod tells where its claims belong.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # A move stops a volume's pods by evicting them, so that disruption budgets hold.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Pods that share a volume must stop together, which their budget has to allow.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  # A move judges an idle claim by the pod that its workload will make, and evicts no pod that would not come back.
  - apiGroups: [apps]
    resources: [statefulsets, deployments]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list]
  # Progress and failures are reported on claims and PVs.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # A node that holds data gets the annotations that keep autoscalers from removing it.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: anynode
  labels:
    app.kubernetes.io/name: anynode
    app.kubernetes.io/instance: "anynode"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: anynode
subjects:
  - kind: ServiceAccount
    name: anynode
    namespace: "anynode-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: anynode
  namespace: "anynode-system"
  labels:
    app.kubernetes.io/name: anynode
    app.kubernetes.io/instance: "anynode"
    app.kubernetes.io/version: "0.1.0"
rules:
  # Helpers run in this namespace and in no other.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, list, watch, delete]
  # An answer too long for a termination message is read from the helper's log.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Only a helper's events say why the kubelet cannot start it.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # A helper's one-time token and the key of a copy between nodes are in Secrets. The controller reads no Secret.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # Leader election. Kubernetes cannot limit create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # The leader renews and releases its Lease.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [local.anynode.io]
    verbs: [get, update]
  # The Deployment owns the helpers, so that uninstalling removes them.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [anynode]
    verbs: [get]
  # The journal of a long job, such as a move, is a ConfigMap. So is takeover's copy of the old provisioner's settings.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: anynode
  namespace: "anynode-system"
  labels:
    app.kubernetes.io/name: anynode
    app.kubernetes.io/instance: "anynode"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: anynode
subjects:
  - kind: ServiceAccount
    name: anynode
    namespace: "anynode-system"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: anynode
  namespace: "anynode-system"
  labels:
    app.kubernetes.io/name: anynode
    app.kubernetes.io/instance: "anynode"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    # kustomize and `kubectl set image` miss --helper-image. While that says this, helpers follow the container.
    anynode.io/rendered-image: "localhost/anynode:0.1.0"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: anynode
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: anynode
        app.kubernetes.io/name: anynode
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: anynode
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - effect: NoSchedule
        operator: Exists
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Equal
        value: never
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Equal
        value: never
      containers:
        - name: provisioner
          image: "localhost/anynode:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          args:
            - --answer-ip=$(POD_IP)
            - --deployment=anynode
            - --gone-grace-period=1h
            - --helper-image=localhost/anynode:0.1.0
            - --helper-image-pull-policy=IfNotPresent
            - --helper-service-account=anynode-helper
            - --helper-start-timeout=2m
            - --move-grace-period=10m
            - --move-max-pause=5m
            - --move-parallel=4
            - --protect-nodes=true
            - --helper-label=kuma.io/sidecar-injection=disabled
            - --helper-label=sidecar.istio.io/inject=false
            - --helper-annotation=consul.hashicorp.com/connect-inject=false
            - --helper-annotation=linkerd.io/inject=disabled
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 5
