{{- if .Values.capacity.enabled }}
# No CSI driver runs. The scheduler heeds a provisioner's capacity only if this object bears its name.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: local.anynode.io
  labels:
    {{- include "anynode.labels" . | nindent 4 }}
spec:
  attachRequired: false
  storageCapacity: true
{{- end }}
