# Each head's Prometheus loads these. They also work unchanged in a store that
# several clusters remote-write to. See docs/metrics.md.
groups:
  - name: muster-gpus
    rules:
      - alert: MusterNodeFault
        expr: muster_node_fault == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has a fault that calls for a {{ $labels.action }}. muster nodes --filter failed says which."
      - alert: MusterManyNodesFaulty
        expr: |
          sum by (cluster, pool) (muster_node_fault) > 1
            and avg by (cluster, pool) (muster_node_fault) >= 0.5
        labels: {severity: critical}
        annotations:
          summary: "At least half of pool {{ $labels.pool }} has a fault. Look for a common cause, such as the driver."
      - alert: MusterGPUsUnknown
        expr: muster_node_gpus_unknown == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The GPUs of {{ $labels.node }} cannot be judged, since their readings are missing, stale or frozen."
      - alert: MusterGPUHot
        expr: muster_gpu_temperature_celsius >= 90 or muster_gpu_memory_temperature_celsius >= 95
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} is at {{ $value }} °C."
      - alert: MusterGPUThrottled
        expr: rate(muster_gpu_thermal_throttled_seconds_total[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Heat slows GPU {{ $labels.gpu }} of {{ $labels.node }}, and with it every rank of its job."
      - alert: MusterGPUMemoryErrors
        expr: increase(muster_gpu_ecc_uncorrected_errors_total[15m]) > 0 or muster_gpu_row_remap_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} has memory errors that it cannot correct."
      - alert: MusterJobIdle
        expr: |
          max by (cluster, job_id, user) (
            muster_job_gpu * on (cluster, node, gpu) group_left () muster_gpu_utilization_percent
          ) < 5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.user }} has used none of its GPUs for 30 minutes."
  - name: muster-cluster
    rules:
      - alert: MusterSchedulerDown
        expr: muster_scheduler_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The head of {{ $labels.cluster }} cannot read Slurm. muster status says why."
      - alert: MusterNodeNotReady
        expr: muster_node_ready == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has not been ready for 30 minutes. muster nodes says why."
      - alert: MusterDiskFull
        expr: node:muster_disk_percent:max > 90
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A disk of {{ $labels.node }} is over 90% full."
      - alert: MusterScrapeFailing
        expr: up{job=~"muster-head|muster-gpus|node", cluster!=""} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.job }} metrics of {{ $labels.instance }} cannot be scraped."
      - alert: MusterRemoteWriteFailing
        expr: |
          increase(prometheus_remote_storage_samples_retried_total{cluster!=""}[5m]) > 0
            or increase(prometheus_remote_storage_samples_failed_total{cluster!=""}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Samples of {{ $labels.cluster }} do not reach {{ $labels.remote_name }}."
      - alert: MusterRetentionCut
        expr: increase(prometheus_tsdb_size_retentions_total{cluster!=""}[6h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The metrics of {{ $labels.cluster }} fill their quarter of the state disk, and go before their time. Grow head.stateDisk."
