apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ledger-copy
spec:
  storageClassName: anynode
  dataSource: {kind: PersistentVolumeClaim, name: ledger}
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: auditor
spec:
  restartPolicy: Never
  containers:
    - name: auditor
      image: localhost/busybox:e2e
      command:
        - sh
        - -ec
        - |
          cd /data
          for file in a b c d e f g h; do echo "$file ends at $(tail -n 1 $file)"; done
          # An instant may fall within a round, so the files may be one apart.
          set -- $(tail -qn 1 a b c d e f g h | sort -n)
          [ $(($8 - $1)) -le 1 ]
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: ledger-copy}
