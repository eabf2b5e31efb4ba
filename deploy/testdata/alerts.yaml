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
