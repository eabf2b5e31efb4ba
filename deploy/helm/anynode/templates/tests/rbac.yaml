apiVersion: v1
kind: ServiceAccount
metadata:
  name: anynode-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "anynode.labels" . | nindent 4 }}
  annotations:
    {{- include "anynode.testStep" 0 | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: anynode-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "anynode.labels" . | nindent 4 }}
  annotations:
    {{- include "anynode.testStep" 0 | nindent 4 }}
rules:
  # The test's claim names the PV that must go.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    resourceNames: [anynode-test-write-data]
    verbs: [get]
  # Deleting the test's pod deletes its claim.
  - apiGroups: [""]
    resources: [pods]
    resourceNames: [anynode-test-write]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: anynode-test
  labels:
    {{- include "anynode.labels" . | nindent 4 }}
  annotations:
    {{- include "anynode.testStep" 0 | nindent 4 }}
rules:
  # The test waits for its PV to go, and cannot know the name beforehand.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: anynode-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "anynode.labels" . | nindent 4 }}
  annotations:
    {{- include "anynode.testStep" 0 | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: anynode-test
subjects:
  - kind: ServiceAccount
    name: anynode-test
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: anynode-test
  labels:
    {{- include "anynode.labels" . | nindent 4 }}
  annotations:
    {{- include "anynode.testStep" 0 | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: anynode-test
subjects:
  - kind: ServiceAccount
    name: anynode-test
    namespace: {{ .Release.Namespace | quote }}
