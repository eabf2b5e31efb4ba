# Takes a snapshot of the claim "data" each night, and keeps the last seven. Apply it in the claim's namespace.
# A night that fails, fails its Job and prunes nothing. Only snapshots that are ready count towards the seven.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly-snapshots
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: nightly-snapshots
          restartPolicy: Never
          securityContext: {runAsUser: 65534, runAsNonRoot: true}
          containers:
            - name: kubectl
              image: alpine/kubectl:1.34.1
              env:
                - {name: CLAIM, value: data}
                - {name: KEEP, value: "7"}
                - {name: TIMEOUT, value: 1h}
              command:
                - sh
                - -ec
                - |
                  [ "$KEEP" -ge 1 ]
                  new=$(kubectl create --output name --filename - <<END
                  apiVersion: snapshot.storage.k8s.io/v1
                  kind: VolumeSnapshot
                  metadata: {generateName: "$CLAIM-", labels: {nightly-of: "$CLAIM"}}
                  spec: {source: {persistentVolumeClaimName: "$CLAIM"}}
                  END
                  )
                  if ! kubectl wait "$new" --for=jsonpath='{.status.readyToUse}'=true --timeout="$TIMEOUT"; then
                    kubectl describe "$new" || true
                    kubectl delete "$new" --wait=false
                    exit 1
                  fi
                  ready=$(kubectl get volumesnapshots --selector "nightly-of=$CLAIM" --sort-by=.metadata.creationTimestamp \
                    --output jsonpath='{range .items[?(@.status.readyToUse==true)]}{.metadata.name}{"\n"}{end}')
                  echo "$ready" | head -n "-$KEEP" | xargs -r kubectl delete volumesnapshot --wait=false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nightly-snapshots
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nightly-snapshots
rules:
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list, watch, create, delete]
  # The events say why a snapshot was not taken.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nightly-snapshots
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nightly-snapshots}
subjects:
  - {kind: ServiceAccount, name: nightly-snapshots}
