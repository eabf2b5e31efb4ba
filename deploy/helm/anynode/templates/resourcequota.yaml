# GKE admits critical pods outside kube-system only where a quota covers them; this one is no real limit.
# The controller is critical by default, and so is a helper that deletes on a node under disk pressure.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: anynode-critical-pods
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "anynode.labels" . | nindent 4 }}
spec:
  hard:
    pods: 100k
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-cluster-critical, system-node-critical]
