groups:
  - name: anynode
    rules:
      # The job is the Service's name, as the Prometheus operator sets it.
      - alert: AnynodeDown
        expr: absent(up{job="anynode-metrics"} == 1)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No anynode controller answers, so claims are not bound and volumes are not deleted.
      # The window is longer than the longest wait between retries, and shorter than `for`.
      - alert: AnynodeOperationsFailing
        expr: sum by (operation, cause) (increase(anynode_operations_total{result="failure"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.operation }} keeps failing ({{ $labels.cause }}); the events on the claim or PV say what to do."
      - alert: AnynodeTasksStuck
        expr: max by (work) (anynode_queued_tasks) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.work }} queue has not been empty for 30 minutes; look for a stalled node."
      - alert: AnynodeOrphans
        expr: max by (node) (anynode_orphans) > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "Node {{ $labels.node }} has volume directories that no PV names."
      - alert: AnynodeMonitoringOff
        expr: max(anynode_monitoring_interval_seconds) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Nothing measures disks and volumes, so their alerts cannot fire; set the chart's monitoring.interval.

  - name: anynode-snapshots
    rules:
      - alert: AnynodeSnapshotFailed
        expr: max by (namespace, volumesnapshot) (anynode_snapshot_failed) == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Snapshot {{ $labels.namespace }}/{{ $labels.volumesnapshot }} cannot be restored; its status.error says why."
      - alert: AnynodeSnapshotWaiting
        expr: max by (namespace, volumesnapshot) (anynode_snapshot_waiting_seconds) > 1800
        labels:
          severity: warning
        annotations:
          summary: "Snapshot {{ $labels.namespace }}/{{ $labels.volumesnapshot }} has not been taken for {{ $value | humanizeDuration }}; kubectl anynode explain says why."
      - alert: AnynodeThawWaiting
        expr: max(anynode_thaws_waiting) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A pod may still be paused for a copy, and no helper can reach its node; look for ThawWaits events.

  - name: anynode-disks
    rules:
      - alert: AnynodeDiskUnhealthy
        expr: min by (node, path) (anynode_disk_healthy) == 0 unless on (node, path) anynode_disk_fault{cause="Hung"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.path }} on node {{ $labels.node }} is unmounted, read-only, failing or full; kubectl anynode disks says which."
      - alert: AnynodeDiskHung
        expr: max by (node, path) (anynode_disk_fault{cause="Hung"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.path }} on node {{ $labels.node }} does not answer, so pods that use it may hang too."
      - alert: AnynodeDiskAlmostFull
        expr: min by (node, path) (anynode_disk_free_bytes / anynode_disk_size_bytes) < 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.path }} on node {{ $labels.node }} has {{ $value | humanizePercentage }} free."
      # The short window ends the alert when the writing ends, so one large import does not raise it.
      # The subqueries join the series of one leader to those of the next.
      - alert: AnynodeDiskFillingUp
        expr: |
          predict_linear((min by (node, path) (anynode_disk_free_bytes))[6h:5m], 86400) < 0
          and predict_linear((min by (node, path) (anynode_disk_free_bytes))[30m:1m], 86400) < 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.path }} on node {{ $labels.node }} will be full within a day at its present rate."
      - alert: AnynodeDiskFiguresStale
        expr: |
          min by (node, path) (anynode_disk_age_seconds) > 3 * scalar(max(anynode_monitoring_interval_seconds) > 0)
          unless on (node) anynode_node_ready == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "No helper has seen {{ $labels.path }} on node {{ $labels.node }} for {{ $value | humanizeDuration }}; the controller's log says why."

  - name: anynode-volumes
    rules:
      - alert: AnynodeVolumeAlmostFull
        expr: max by (namespace, persistentvolumeclaim) (anynode_volume_used_bytes / anynode_volume_size_bytes) > 0.9 <= 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Claim {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} holds {{ $value | humanizePercentage }} of its size."
      - alert: AnynodeVolumeOverSize
        expr: max by (namespace, persistentvolumeclaim) (anynode_volume_used_bytes / anynode_volume_size_bytes) > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Claim {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} has outgrown its size, and holds {{ $value | humanizePercentage }} of it."
      - alert: AnynodeVolumeUnavailable
        expr: min by (namespace, persistentvolumeclaim) (anynode_volume_healthy) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The directory of claim {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} cannot be opened; the claim's events say why."
      - alert: AnynodeVolumesOnDownNode
        expr: |
          count by (node) (max by (node, namespace, persistentvolumeclaim) (anynode_volume_info))
          and on (node) anynode_node_ready == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "Node {{ $labels.node }} is down or gone, with the volumes of {{ $value }} claims."
      # It gives way to the two alerts above, which name the cause.
      - alert: AnynodeVolumeFiguresStale
        expr: |
          min by (namespace, persistentvolumeclaim) (anynode_volume_age_seconds) > 3 * scalar(max(anynode_monitoring_interval_seconds))
          unless on (namespace, persistentvolumeclaim) anynode_volume_healthy == 0
          unless on (namespace, persistentvolumeclaim) (anynode_volume_info and on (node) anynode_node_ready == 0)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Claim {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} has not been measured for {{ $value | humanizeDuration }}."
