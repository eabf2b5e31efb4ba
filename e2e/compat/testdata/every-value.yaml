# Every value of the released chart, set to something other than its default.
image:
  repository: registry.example/anynode
  tag: v1
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
  pullPolicy: Always
global: {imageRegistry: mirror.example, imagePullSecrets: [shared]}
classes:
  - name: fast
    default: true
    reclaimPolicy: Retain
    volumeBindingMode: Immediate
    allowVolumeExpansion: false
    allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
    mountOptions: [noatime]
    labels: {tier: fast}
    annotations: {note: fast}
    parameters:
      paths: [/mnt/a, /mnt/b]
      nodePaths: [{paths: /mnt/c}]
      requireMount: true
      pathPattern: "{{ .PVName }}"
      owner: 1000
      group: 2000
      mode: "0770"
      volumeType: local
      nodeAffinityKey: example.com/machine
      spread: required
      overcommit: 1.5
      quota: enforce
      keepDeleted: 7d
      onNodeLoss: recreate
  - name: plain
tolerations: [{key: dedicated, operator: Exists}]
nodeSelector: {role: system}
affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: zone, operator: Exists}]}}]}}
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
priorityClassName: storage
resources: {requests: {cpu: 50m}, limits: {memory: 256Mi}}
imagePullSecrets: [{name: registry}]
podSecurityContext: {runAsUser: 1234}
podLabels: {team: storage}
podAnnotations: {note: controller}
replicaCount: 2
logLevel: 2
extraArgs: [--kube-api-qps=99]
forbiddenTaints: [example.com/off-limits]
goneGracePeriod: 2h
helper:
  labels: {team: helpers}
  annotations: {note: helper}
  resources: {requests: {cpu: 10m}, limits: {memory: 64Mi}}
  imagePullSecrets: [{name: helpers}]
  priorityClassName: helpers
  seLinuxType: spc_t
  securityContextConstraints: privileged
  startTimeout: 30s
  directAnswers: false
moves: {gracePeriod: 1h, bandwidthLimit: 50Mi}
networkPolicy: {enabled: true}
monitoring: {interval: 1m}
snapshots: {enabled: true}
nodeLoss: {enabled: true}
takeover: {provisioner: rancher.io/local-path}
capacity: {enabled: true}
metrics:
  service: {enabled: true, annotations: {note: metrics}}
  serviceMonitor: {enabled: true, interval: 10s, labels: {release: prometheus}}
  prometheusRule: {enabled: true, labels: {release: prometheus}}
  dashboard: {enabled: true, labels: {dashboard: storage}}
