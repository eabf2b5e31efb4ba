# The only image: the controller, its helpers and the chart's test all run it.
image:
  repository: localhost/anynode
  # TAG or TAG@sha256:...; empty means the chart's appVersion. Quote it: YAML reads 1.0 as the number 1.
  tag: ""
  # sha256:... pins the image, whatever the tag.
  digest: ""
  pullPolicy: IfNotPresent

# What a parent chart shares with its subcharts.
global:
  # Replaces the registry of image.repository.
  imageRegistry: ""
  # Names of Secrets, added to those of every pod and helper.
  imagePullSecrets: []

# StorageClasses to create. Setting the list replaces it; what an entry leaves out is as shown here.
# Kubernetes cannot change a class's parameters, reclaimPolicy or volumeBindingMode. Override a parameter
# with an annotation, or delete the class before the upgrade. Its volumes are not affected.
classes:
  - name: anynode
    default: false
    reclaimPolicy: Delete
    volumeBindingMode: WaitForFirstConsumer
    allowVolumeExpansion: true
    # For example, paths: [/mnt/disk1, /mnt/disk2]. Without paths, volumes go in /var/lib/anynode.
    parameters: {}
    mountOptions: []
    allowedTopologies: []
    labels: {}
    # For example, parameters.anynode.io/paths: [/mnt/disk1, /mnt/disk2, /mnt/disk3] adds a disk.
    annotations: {}

# From here to podAnnotations, values apply to every pod that the chart makes. Helpers need no placement:
# each is pinned to its node and tolerates that node's taints.
tolerations:
  # Installs where every node has a NoSchedule taint, whatever its key. That includes a cordon, so the controller
  # may return to a drained node until it goes down. Where some nodes have no taint, `tolerations: []` avoids that.
  - operator: Exists
    effect: NoSchedule
  # These two match no taint. Their presence stops the API server from adding its five-minute tolerations
  # of the same keys, which together with the entry above would let the scheduler choose a dead node.
  - key: node.kubernetes.io/unreachable
    operator: Equal
    value: never
    effect: NoExecute
  - key: node.kubernetes.io/not-ready
    operator: Equal
    value: never
    effect: NoExecute
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
topologySpreadConstraints: []
# A kubelet under disk pressure evicts and rejects all but critical pods, just when deletes matter most.
# It may preempt a pod on a full cluster. The chart's ResourceQuota sets no real limit: GKE wants one for this class.
priorityClassName: system-cluster-critical
# No memory limit: the controller's caches grow with the cluster.
resources:
  requests:
    cpu: 10m
    memory: 64Mi
# A list of {name: SECRET}.
imagePullSecrets: []
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
podLabels: {}
podAnnotations: {}

# One replica leads; the others stand by.
replicaCount: 1
# 2 adds a line for each helper.
logLevel: 0
# Further controller flags, each as --flag=value.
extraArgs: []
# Keys of taints whose nodes never get a helper.
forbiddenTaints: []
# How long a Released volume's node or disk must be gone before its PV is dropped.
goneGracePeriod: 1h
# Keeps cluster-autoscaler and Karpenter from removing a node while it holds data. It lets the controller patch nodes.
protectNodes: true

# The short-lived pods that work on the nodes.
helper:
  # The defaults turn off sidecar injection, and are merged with yours. Set one to null to drop it.
  labels:
    sidecar.istio.io/inject: "false"
    kuma.io/sidecar-injection: disabled
  annotations:
    linkerd.io/inject: disabled
    consul.hashicorp.com/connect-inject: "false"
  # None, so that a helper fits on a full node. A limit without a request becomes the request.
  resources: {}
  # Empty means the imagePullSecrets above.
  imagePullSecrets: []
  # A system-* class would let a helper evict workloads.
  priorityClassName: ""
  # spc_t where the nodes enforce SELinux.
  seLinuxType: ""
  # On OpenShift, the SecurityContextConstraints that helpers may use: privileged, or your own.
  securityContextConstraints: ""
  # How long a helper may take to start. Its work has no deadline.
  startTimeout: 2m
  # Helpers also send their answers to UDP port 8081 of the controller, which starts a pod a second sooner.
  # Where a NetworkPolicy drops them, volumes are made all the same.
  directAnswers: true

moves:
  # How long a moved volume must have been in use before its old copy is removed.
  gracePeriod: 10m
  # The longest that a move may keep pods stopped. One that would take longer stops none.
  maxPause: 5m
  # How many workloads may leave a node at once. Replicas of one workload always go one at a time.
  parallel: 4
  # Bytes a second, such as 50Mi, that each move copies while its pods run, and each import and each snapshot
  # that follows its claim. Empty is no limit.
  bandwidthLimit: ""

networkPolicy:
  # Admits the helpers of a move or a clone between nodes to each other, on TCP port 8082.
  # Turn it on if another NetworkPolicy denies traffic in this namespace.
  enabled: false

takeover:
  # The provisioner to replace, such as microk8s.io/hostpath, rancher.io/local-path or openebs.io/local.
  provisioner: ""

capacity:
  # Publishes CSIStorageCapacity, so that the scheduler passes over full nodes.
  # It keeps cluster-autoscaler from adding a node for a waiting claim.
  enabled: false

monitoring:
  # How often a helper measures the disks and volumes of each node that has volumes. Empty means 5m if the
  # ServiceMonitor, the alerts or the dashboard is enabled, and otherwise never. 0 means never; the least is 5s.
  interval: ""

snapshots:
  # Serves VolumeSnapshots, with the default VolumeSnapshotClass "anynode". The cluster must have the snapshot CRDs
  # and a snapshot-controller. Each new volume on btrfs is then a subvolume, which `restic -x` skips.
  enabled: false

nodeLoss:
  # Lets the controller delete claims and pods in every namespace, which a class with onNodeLoss: recreate needs.
  enabled: false

metrics:
  # The headless Service anynode-metrics, on port 8080.
  service:
    enabled: false
    annotations: {}
  # These two need the Prometheus operator's CRDs. The ServiceMonitor brings the Service with it.
  # Their labels are what your Prometheus selects them by.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap with a Grafana dashboard. Grafana's sidecar finds it by these labels.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
