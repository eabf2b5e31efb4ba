# A PV in format 1. Every release must read it as it stands: never edit this file.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: pvc-0b7e3c52-5d0a-4a6e-9d57-3f1c2b8a9e41
  annotations:
    anynode.io/format: "1"
    anynode.io/base-path: /mnt/disk1/vols
    anynode.io/disk-id: 6f1d0c9a4b7e42d8a35c90e17b2f68d4
    anynode.io/disk-root: /vols
    anynode.io/node: worker-3
    anynode.io/provisioned-at: "2026-03-01T12:00:00Z"
    anynode.io/quota: enforce
spec:
  accessModes: [ReadWriteOnce]
  capacity:
    storage: 10Gi
  local:
    path: /mnt/disk1/vols/shop/data
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/hostname, operator: In, values: [worker-3.example]}
  persistentVolumeReclaimPolicy: Delete
  volumeMode: Filesystem
