# A claim that pods on several nodes use at once. Every node must have one share mounted at /mnt/share: docs/how-to/shared.md.
#   kubectl logs deployment/visitors    prints the names of both pods
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: shared}
provisioner: local.anynode.io
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
parameters:
  paths: /mnt/share
  shared: "true"
  # A deleted claim can be brought back for a week.
  keepDeleted: 7d
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: guestbook}
spec:
  storageClassName: shared
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: visitors}
spec:
  replicas: 2
  selector: {matchLabels: {app: visitors}}
  template:
    metadata: {labels: {app: visitors}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: visitor
          image: busybox
          command: [sh, -c, "touch /data/$HOSTNAME; while sleep 2; do echo $(ls /data); done"]
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: guestbook}}
