# Saves the claim "data" with restic each night, while its pods run. restic reads a clone, which is of one instant and goes with the Job.
# The Secret "restic" has RESTIC_REPOSITORY, RESTIC_PASSWORD, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # Without a deadline, one clone that fails would hold up every later night.
      activeDeadlineSeconds: 43200
      # The clone takes room for as long as its pod exists.
      ttlSecondsAfterFinished: 600
      template:
        spec:
          restartPolicy: OnFailure
          # With the taint of the claim's node tolerated, the files need not cross the network twice.
          tolerations:
            - {key: dedicated, value: storage, effect: NoExecute}
          containers:
            - name: restic
              image: restic/restic:0.18.1
              command:
                - sh
                - -ec
                - |
                  # init fails if the repository exists, and leaves it as it is. Any other cause fails the backup too.
                  restic init || true
                  restic backup --host data --ignore-inode /data
                  restic forget --host data --keep-daily 7 --keep-weekly 4 --prune
              envFrom:
                - secretRef: {name: restic}
              volumeMounts:
                - {name: data, mountPath: /data, readOnly: true}
          volumes:
            - name: data
              ephemeral:
                volumeClaimTemplate:
                  spec:
                    storageClassName: anynode
                    accessModes: [ReadWriteOnce]
                    resources:
                      requests:
                        # At least as large as the claim.
                        storage: 1Gi
                    dataSource: {kind: PersistentVolumeClaim, name: data}
