# Cases for `promtool test rules`.
rule_files: [rules.json]
tests:
  - name: a passing failure, a standby that is down and a queue that empties raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="anynode-metrics", pod="a"}', values: 1+0x70}
      - {series: 'up{job="anynode-metrics", pod="b"}', values: 0+0x70}
      - {series: 'anynode_operations_total{operation="create", result="success"}', values: 0+5x70}
      - {series: 'anynode_operations_total{operation="create", result="failure", cause="x"}', values: 0+0x5 3+0x64}
      - {series: 'anynode_queued_tasks{work="create"}', values: 4+0x19 0 4+0x19 0 4+0x19 0+0x8}
      - {series: 'anynode_disk_healthy{node="n", path="/a"}', values: 1+0x70}
      - {series: 'anynode_disk_size_bytes{node="n", path="/a"}', values: 100+0x70}
      - {series: 'anynode_disk_free_bytes{node="n", path="/a"}', values: 11+0x70}
      - {series: 'anynode_orphans{node="n"}', values: 0+0x70}
      - {series: 'anynode_monitoring_interval_seconds', values: 300+0x70}
      # Two missed rounds, a reboot of eight minutes, and a volume at 90%.
      - {series: 'anynode_disk_age_seconds{node="n", path="/a"}', values: 0+60x15 0+0x54}
      - {series: 'anynode_node_ready{node="n"}', values: 1+0x9 0+0x7 1+0x52}
      - {series: 'anynode_volume_info{namespace="s", persistentvolumeclaim="a", node="n"}', values: 1+0x70}
      - {series: 'anynode_volume_age_seconds{namespace="s", persistentvolumeclaim="a"}', values: 0+60x15 0+0x54}
      - {series: 'anynode_volume_healthy{namespace="s", persistentvolumeclaim="a"}', values: 1+0x70}
      - {series: 'anynode_volume_size_bytes{namespace="s", persistentvolumeclaim="a"}', values: 100+0x70}
      - {series: 'anynode_volume_used_bytes{namespace="s", persistentvolumeclaim="a"}', values: 90+0x70}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[70m])', eval_time: 70m, exp_samples: []}

  - name: each lasting fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="anynode-metrics"}', values: 0+0x70}
      # One failure in five minutes, as at the longest backoff.
      - series: 'anynode_operations_total{operation="delete", result="failure", cause="x"}'
        values: 1+0x4 2+0x4 3+0x4 4+0x4 5+0x4 6+0x4 7+0x4 8+0x4 9+0x4 10+0x4 11+0x4 12+0x4 13+0x4 14+0x5
      - {series: 'anynode_queued_tasks{work="create"}', values: 4+0x70}
      - {series: 'anynode_disk_healthy{node="n", path="/a"}', values: 0+0x70}
      - {series: 'anynode_disk_size_bytes{node="n", path="/b"}', values: 100+0x70}
      - {series: 'anynode_disk_free_bytes{node="n", path="/b"}', values: 9+0x70}
      - {series: 'anynode_orphans{node="n"}', values: 2+0x70}
      - {series: 'anynode_disk_healthy{node="n", path="/c"}', values: 0+0x70}
      - {series: 'anynode_disk_fault{node="n", path="/c", cause="Hung"}', values: 1+0x70}
      - {series: 'anynode_disk_age_seconds{node="n", path="/a"}', values: 0+60x70}
      - {series: 'anynode_monitoring_interval_seconds', values: 0+0x70}
    promql_expr_test:
      - expr: sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {value: 1, labels: '{alertname="AnynodeDown"}'}
          - {value: 1, labels: '{alertname="AnynodeOperationsFailing", operation="delete", cause="x"}'}
          - {value: 1, labels: '{alertname="AnynodeTasksStuck", work="create"}'}
          - {value: 1, labels: '{alertname="AnynodeDiskUnhealthy", node="n", path="/a"}'}
          - {value: 1, labels: '{alertname="AnynodeDiskAlmostFull", node="n", path="/b"}'}
          - {value: 1, labels: '{alertname="AnynodeOrphans", node="n"}'}
          - {value: 1, labels: '{alertname="AnynodeDiskHung", node="n", path="/c"}'}
          - {value: 1, labels: '{alertname="AnynodeMonitoringOff"}'}

  - name: each trouble of a volume raises one alert, and a node that is down raises no stale ones
    interval: 1m
    input_series:
      - {series: 'up{job="anynode-metrics"}', values: 1+0x30}
      - {series: 'anynode_monitoring_interval_seconds', values: 300+0x30}
      - {series: 'anynode_node_ready{node="up"}', values: 1+0x30}
      - {series: 'anynode_node_ready{node="down"}', values: 0+0x30}
      - {series: 'anynode_disk_age_seconds{node="up", path="/a"}', values: 0+60x30}
      - {series: 'anynode_disk_age_seconds{node="down", path="/a"}', values: 0+60x30}
      - {series: 'anynode_volume_size_bytes{namespace="s", persistentvolumeclaim="full"}', values: 100+0x30}
      - {series: 'anynode_volume_used_bytes{namespace="s", persistentvolumeclaim="full"}', values: 100+0x30}
      - {series: 'anynode_volume_size_bytes{namespace="s", persistentvolumeclaim="over"}', values: 100+0x30}
      - {series: 'anynode_volume_used_bytes{namespace="s", persistentvolumeclaim="over"}', values: 101+0x30}
      - {series: 'anynode_volume_info{namespace="s", persistentvolumeclaim="huge", node="up"}', values: 1+0x30}
      - {series: 'anynode_volume_age_seconds{namespace="s", persistentvolumeclaim="huge"}', values: 0+60x30}
      - {series: 'anynode_volume_healthy{namespace="s", persistentvolumeclaim="huge"}', values: 1+0x30}
      - {series: 'anynode_volume_age_seconds{namespace="s", persistentvolumeclaim="lost"}', values: 0+60x30}
      - {series: 'anynode_volume_healthy{namespace="s", persistentvolumeclaim="lost"}', values: 0+0x30}
      - {series: 'anynode_volume_info{namespace="s", persistentvolumeclaim="away", node="down"}', values: 1+0x30}
      - {series: 'anynode_volume_age_seconds{namespace="s", persistentvolumeclaim="away"}', values: 0+60x30}
    promql_expr_test:
      - expr: sum without (alertstate, severity, namespace) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="AnynodeDiskFiguresStale", node="up", path="/a"}'}
          - {value: 1, labels: '{alertname="AnynodeVolumeAlmostFull", persistentvolumeclaim="full"}'}
          - {value: 1, labels: '{alertname="AnynodeVolumeOverSize", persistentvolumeclaim="over"}'}
          - {value: 1, labels: '{alertname="AnynodeVolumeFiguresStale", persistentvolumeclaim="huge"}'}
          - {value: 1, labels: '{alertname="AnynodeVolumeUnavailable", persistentvolumeclaim="lost"}'}
          - {value: 1, labels: '{alertname="AnynodeVolumesOnDownNode", node="down"}'}

  - name: a disk that fills within a day raises the alert across a change of leader, and a slow one or one import does not
    interval: 5m
    input_series:
      - {series: 'up{job="anynode-metrics"}', values: 1+0x36}
      - {series: 'anynode_disk_free_bytes{node="n", path="/fast", pod="a"}', values: 1000-4x30 stale}
      - {series: 'anynode_disk_free_bytes{node="n", path="/fast", pod="b"}', values: _x31 876-4x5}
      - {series: 'anynode_disk_free_bytes{node="n", path="/slow"}', values: 1000-3x36}
      - {series: 'anynode_disk_free_bytes{node="n", path="/import"}', values: 1000+0x9 400+0x26}
    promql_expr_test:
      - expr: sum without (alertstate, severity) (last_over_time(ALERTS{alertstate="firing"}[3h]))
        eval_time: 3h
        exp_samples:
          - {value: 1, labels: '{alertname="AnynodeDiskFillingUp", node="n", path="/fast"}'}

  - name: a snapshot that failed or waits for long raises its alert, as does a thaw that gets nowhere, and a young snapshot does not
    interval: 1m
    input_series:
      - {series: 'up{job="anynode-metrics"}', values: 1+0x10}
      - {series: 'anynode_snapshot_failed{namespace="s", volumesnapshot="failed"}', values: 1+0x10}
      - {series: 'anynode_snapshot_waiting_seconds{namespace="s", volumesnapshot="old"}', values: 1500+60x10}
      - {series: 'anynode_snapshot_waiting_seconds{namespace="s", volumesnapshot="young"}', values: 0+60x10}
      - {series: 'anynode_thaws_waiting', values: 1+0x10}
    promql_expr_test:
      - expr: sum without (alertstate, severity, namespace) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {value: 1, labels: '{alertname="AnynodeSnapshotFailed", volumesnapshot="failed"}'}
          - {value: 1, labels: '{alertname="AnynodeSnapshotWaiting", volumesnapshot="old"}'}
          - {value: 1, labels: '{alertname="AnynodeThawWaiting"}'}
