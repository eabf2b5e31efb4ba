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
      - alert: AnynodeDiskUnhealthy
        expr: min by (node, path) (anynode_disk_healthy) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.path }} on node {{ $labels.node }} could not be used when a helper last ran there."
      - alert: AnynodeDiskAlmostFull
        expr: min by (node, path) (anynode_disk_free_bytes / anynode_disk_size_bytes) < 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.path }} on node {{ $labels.node }} had under 10% free when a helper last ran there."
      - alert: AnynodeOrphans
        expr: max by (node) (anynode_orphans) > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "Node {{ $labels.node }} has volume directories that no PV names."
