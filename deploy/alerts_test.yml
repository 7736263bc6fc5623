# promtool test rules deploy/alerts_test.yml
# Each alert fires for "bad", and not for its nearest neighbour "ok".
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'muster_node_fault{pool="bad", node="bad", action="reboot"}', values: 1x40}
      - {series: 'muster_node_fault{pool="bad", node="bad2", action="reset"}', values: 1x40}
      - {series: 'muster_node_fault{pool="bad", node="ok"}', values: 0x40}
      - {series: 'muster_node_fault{pool="ok", node="alone", action="reset"}', values: 1x40}
      - {series: 'muster_node_gpus_unknown{node="bad"}', values: 1x40}
      - {series: 'muster_node_gpus_unknown{node="ok"}', values: 0x30 1x9}
      - {series: 'muster_gpu_temperature_celsius{node="bad", gpu="0"}', values: 91x40}
      - {series: 'muster_gpu_temperature_celsius{node="ok", gpu="0"}', values: 89x40}
      - {series: 'muster_gpu_memory_temperature_celsius{node="bad2", gpu="0"}', values: 96x40}
      - {series: 'muster_gpu_memory_temperature_celsius{node="ok", gpu="0"}', values: 94x40}
      - {series: 'muster_gpu_thermal_throttled_seconds_total{node="bad", gpu="0"}', values: 0+30x40}
      - {series: 'muster_gpu_thermal_throttled_seconds_total{node="ok", gpu="0"}', values: 900+1x40}
      - {series: 'muster_gpu_ecc_uncorrected_errors_total{node="bad", gpu="0"}', values: 0x30 1x9}
      - {series: 'muster_gpu_ecc_uncorrected_errors_total{node="ok", gpu="0"}', values: 3x40}
      - {series: 'muster_gpu_row_remap_failed{node="bad2", gpu="0"}', values: 1x40}
      - {series: 'muster_gpu_row_remap_failed{node="ok", gpu="0"}', values: 0x40}
      - {series: 'muster_gpu_utilization_percent{node="ok", gpu="0"}', values: 0x40}
      - {series: 'muster_gpu_utilization_percent{node="ok", gpu="1"}', values: 0x40}
      - {series: 'muster_gpu_utilization_percent{node="ok", gpu="2"}', values: 80x40}
      - {series: 'muster_job_gpu{job_id="bad", node="ok", gpu="0"}', values: 1x40}
      - {series: 'muster_job_gpu{job_id="ok", node="ok", gpu="1"}', values: 1x40}
      - {series: 'muster_job_gpu{job_id="ok", node="ok", gpu="2"}', values: 1x40}
      - {series: 'muster_job_gpu{job_id="unread", node="ok", gpu="3"}', values: 1x40}
      - {series: 'muster_scheduler_up{cluster="bad"}', values: 0x40}
      - {series: 'muster_scheduler_up{cluster="ok"}', values: 1x33 0x6}
      - {series: 'muster_node_ready{node="bad"}', values: 0x40}
      - {series: 'muster_node_ready{node="ok"}', values: 1x15 0x24}
      - {series: 'node:muster_disk_percent:max{node="bad"}', values: 95x40}
      - {series: 'node:muster_disk_percent:max{node="ok"}', values: 85x40}
      - {series: 'up{cluster="bad", job="node"}', values: 0x40}
      - {series: 'up{cluster="ok", job="node"}', values: 1x40}
      - {series: 'up{cluster="ok", job="another"}', values: 0x40}
      - {series: 'prometheus_remote_storage_samples_retried_total{cluster="bad"}', values: 0+5x40}
      - {series: 'prometheus_remote_storage_samples_failed_total{cluster="bad2"}', values: 0+5x40}
      - {series: 'prometheus_remote_storage_samples_failed_total{cluster="ok"}', values: 5x40}
      - {series: 'prometheus_tsdb_size_retentions_total{cluster="bad"}', values: 0x30 1x9}
      - {series: 'prometheus_tsdb_size_retentions_total{cluster="ok"}', values: 0x40}
    promql_expr_test:
      - expr: count by (alertname, cluster, pool, node, job_id) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="MusterNodeFault", pool="bad", node="bad"}', value: 1}
          - {labels: '{alertname="MusterNodeFault", pool="bad", node="bad2"}', value: 1}
          - {labels: '{alertname="MusterNodeFault", pool="ok", node="alone"}', value: 1}
          - {labels: '{alertname="MusterManyNodesFaulty", pool="bad"}', value: 1}
          - {labels: '{alertname="MusterGPUsUnknown", node="bad"}', value: 1}
          - {labels: '{alertname="MusterGPUHot", node="bad"}', value: 1}
          - {labels: '{alertname="MusterGPUHot", node="bad2"}', value: 1}
          - {labels: '{alertname="MusterGPUThrottled", node="bad"}', value: 1}
          - {labels: '{alertname="MusterGPUMemoryErrors", node="bad"}', value: 1}
          - {labels: '{alertname="MusterGPUMemoryErrors", node="bad2"}', value: 1}
          - {labels: '{alertname="MusterJobIdle", job_id="bad"}', value: 1}
          - {labels: '{alertname="MusterSchedulerDown", cluster="bad"}', value: 1}
          - {labels: '{alertname="MusterNodeNotReady", node="bad"}', value: 1}
          - {labels: '{alertname="MusterDiskFull", node="bad"}', value: 1}
          - {labels: '{alertname="MusterScrapeFailing", cluster="bad"}', value: 1}
          - {labels: '{alertname="MusterRemoteWriteFailing", cluster="bad"}', value: 1}
          - {labels: '{alertname="MusterRemoteWriteFailing", cluster="bad2"}', value: 1}
          - {labels: '{alertname="MusterRetentionCut", cluster="bad"}', value: 1}
