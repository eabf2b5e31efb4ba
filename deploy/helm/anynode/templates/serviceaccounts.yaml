apiVersion: v1
kind: ServiceAccount
metadata:
  name: anynode
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "anynode.labels" . | nindent 4 }}
---
# Helpers never call the API server: no role is bound to this account, and no token is mounted.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: anynode-helper
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "anynode.labels" . | nindent 4 }}
automountServiceAccountToken: false
