apiVersion: v1
kind: Pod
metadata:
  name: forgetful
spec:
  restartPolicy: Never
  containers:
    - name: reader
      image: localhost/busybox:e2e
      command: [cat, /data/hello]
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: data}
