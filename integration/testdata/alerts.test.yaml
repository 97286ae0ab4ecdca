# Run by "promtool test rules" against the rules that the chart renders.
rule_files: [rules.yaml]
tests:
  - name: a healthy install fires nothing
    interval: 1m
    input_series:
      - {series: 'up{job="nswatcher"}', values: 1x200}
      - {series: 'up{job="other"}', values: 0x200}
      - {series: 'nswatcher_namespaces{state="ready"}', values: 9x200}
      - {series: 'nswatcher_namespaces{state="pending"}', values: 0x175 1x10}
      - {series: 'nswatcher_namespaces{state="paused"}', values: 0x200}
      - {series: nswatcher_missing_rights, values: 0x200}
      - {series: 'nswatcher_label_to_ready_seconds_bucket{le="0.16"}', values: 0+1x200}
      - {series: 'nswatcher_label_to_ready_seconds_bucket{le="+Inf"}', values: 0+1x200}
      - {series: 'nswatcher_shards{state="serving"}', values: 9x200}
      - {series: 'nswatcher_shards{state="failing"}', values: 0x200}
      - {series: nswatcher_shard_memory_bytes, values: 50x200}
      - {series: nswatcher_shard_memory_budget_bytes, values: 100x200}
      - {series: 'nswatcher_requests_total{to="shard"}', values: 0+1000x200}
      - {series: 'nswatcher_request_failures_total{cause="connection"}', values: 0+1x200}
      - {series: 'nswatcher_pruner_rounds_total{result="error"}', values: 0+1x200}
      - {series: 'nswatcher_pruner_rounds_total{result="ok"}', values: 0+1x200}
      - {series: nswatcher_fission_pruner_pods, values: 0x178 1 1 0x20}
      - {series: 'nswatcher_injector_certificate_expiry_timestamp_seconds{container="injector"}', values: 9000000x200}
      - {series: 'nswatcher_injector_certificate_expiry_timestamp_seconds{container="router"}', values: 0x200}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 3h, exp_samples: []}

  - name: each fault fires its alert
    interval: 1m
    input_series:
      - {series: 'up{job="nswatcher"}', values: 0x200}
      - {series: 'nswatcher_namespaces{state="blocked"}', values: 1x200}
      - {series: 'nswatcher_namespaces{state="paused"}', values: 6x200}
      - {series: nswatcher_missing_rights, values: 2x200}
      - {series: 'nswatcher_label_to_ready_seconds_bucket{le="5.12"}', values: 0x200}
      - {series: 'nswatcher_label_to_ready_seconds_bucket{le="10.24"}', values: 0+1x200}
      - {series: 'nswatcher_label_to_ready_seconds_bucket{le="+Inf"}', values: 0+1x200}
      - {series: 'nswatcher_shards{state="refused"}', values: 1x200}
      - {series: nswatcher_shard_memory_bytes, values: 95x200}
      - {series: nswatcher_shard_memory_budget_bytes, values: 100x200}
      - {series: 'nswatcher_requests_total{to="shard"}', values: 0+1000x200}
      - {series: 'nswatcher_request_failures_total{cause="hold_full"}', values: 0+50x200}
      - {series: 'nswatcher_pruner_rounds_total{result="error"}', values: 0+1x200}
      - {series: nswatcher_fission_pruner_pods, values: 1x200}
      - {series: nswatcher_injector_certificate_expiry_timestamp_seconds, values: 90000x200}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3h
        exp_samples:
          - {labels: '{alertname="NswatcherTargetDown"}', value: 1}
          - {labels: '{alertname="NswatcherRightsMissing"}', value: 1}
          - {labels: '{alertname="NswatcherNamespacesNotReady"}', value: 1}
          - {labels: '{alertname="NswatcherOffboardingPaused"}', value: 1}
          - {labels: '{alertname="NswatcherOnboardingSlow"}', value: 1}
          - {labels: '{alertname="NswatcherShardsFailing"}', value: 1}
          - {labels: '{alertname="NswatcherShardBudgetLow"}', value: 1}
          - {labels: '{alertname="NswatcherRequestsFailing"}', value: 1}
          - {labels: '{alertname="NswatcherPrunerFailing"}', value: 1}
          - {labels: '{alertname="NswatcherFissionPrunerRunning"}', value: 1}
          - {labels: '{alertname="NswatcherCertificateExpiring"}', value: 1}

  - name: silence fires too
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="NswatcherNotProvisioning"}', value: 1}
