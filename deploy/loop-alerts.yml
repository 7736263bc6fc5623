# Alert rules for the Prometheus that scrapes the /metrics of muster serve.
groups:
  - name: muster-loop
    rules:
      - alert: MusterRepairsStopped
        expr: max by (cluster) (muster_cluster_breakers_tripped) > 0
        labels:
          severity: critical
        annotations:
          summary: Too many nodes of cluster {{ $labels.cluster }} failed together, so repairs have stopped.
          description: Find the cause with muster nodes {{ $labels.cluster }} --filter failed, then run muster repair resume {{ $labels.cluster }}.
      - alert: MusterLoopFailing
        expr: time() - max(muster_last_success_timestamp_seconds) > 900 or absent(muster_last_success_timestamp_seconds)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No pass has succeeded for 15 minutes, so faulty nodes may be closed and not mended.
