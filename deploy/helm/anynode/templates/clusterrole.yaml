apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: anynode
  labels:
    {{- include "anynode.labels" . | nindent 4 }}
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
  {{- if include "anynode.protectsNodes" . }}
  # A node that holds data gets the annotations that keep autoscalers from removing it.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
  {{- if (.Values.snapshots).enabled }}
  # A snapshot that names no class is given the default one.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list, watch, patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [list, watch]
  # anynode makes a snapshot's content, and deletes one whose snapshot went before it was taken.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [get, list, watch, create, patch, delete]
  # A snapshot whose node is gone is no longer ready, which the snapshot-controller would not pass on.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents/status, volumesnapshots/status]
    verbs: [patch]
  {{- end }}
  {{- if (.Values.nodeLoss).enabled }}
  # With onNodeLoss: recreate, a claim whose node is lost is deleted, and so is the pod that waits for it.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, pods]
    verbs: [delete]
  {{- end }}
  {{- if .Values.takeover.provisioner }}
  # Takeover waits until the old controller has stopped, in whichever namespace it runs.
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: [list, watch]
  # The verdict on each old class is written on it, since events expire.
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [patch]
  # Rancher's provisioner keeps its base paths in this ConfigMap.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [local-path-config]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: anynode
  labels:
    {{- include "anynode.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: anynode
subjects:
  - kind: ServiceAccount
    name: anynode
    namespace: {{ .Release.Namespace | quote }}
