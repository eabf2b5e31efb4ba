apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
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
  name: writer
spec:
  nodeSelector:
    kubernetes.io/hostname: NODE
  tolerations:
    - {key: test, value: "true", effect: NoSchedule}
  restartPolicy: Never
  securityContext:
    runAsUser: 1000
  containers:
    - name: writer
      image: localhost/busybox:e2e
      command: [sh, -c, 'echo "written by uid $(id -u) on a tainted node" >/data/hello']
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: data}
