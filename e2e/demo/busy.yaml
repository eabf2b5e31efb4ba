apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ledger
spec:
  storageClassName: anynode
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: counter
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: counter
      image: localhost/busybox:e2e
      command:
        - sh
        - -c
        - |
          cd /data
          while n=$((n + 1)); do
            for file in a b c d e f g h; do echo $n >>$file; done
            usleep 2000
          done
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: ledger}
