# Run by "promtool test rules" against the rules that the chart renders.
rule_files: [rules.yaml]
tests:
  - name: a healthy install fires nothing
    interval: 1m
    input_series:
      - {series: 'up{job="nswatcher"}', values: 1x200}
      - {series: 'up{job="other"}', values: 0x200}
      - {series: 'nswatcher_namespaces{state="ready"}', values: 9x200}
      - {series: 'nswatcher_tenant_blocked{tenant="new",state="pending",reason="Pending"}', values: _x175 1x10}
      - {series: 'nswatcher_tenant_blocked{tenant="typo",state="misconfigured",reason="ImageNotPulled"}', values: 1x200}
      - {series: 'nswatcher_tenant_blocked{tenant="unpaid",state="suspended",reason="Suspended"}', values: 1x200}
      - {series: 'nswatcher_tenant_calls_total{tenant="typo",result="error"}', values: 0+500x200}
      - {series: 'nswatcher_tenant_calls_total{tenant="typo",result="limited"}', values: 0x170 9x30}
      - {series: 'nswatcher_tenant_calls_total{tenant="unpaid",result="suspended"}', values: 0+500x200}
      - {series: 'nswatcher_connections_closed_total{limit="header_timeout"}', values: 0+9x200}
      - {series: 'nswatcher_settings_valid{container="injector"}', values: 1x200}
      - {series: 'nswatcher_settings_valid{container="router"}', values: 0x200}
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
      - {series: 'nswatcher_request_failures_total{cause="function"}', values: 0+500x200}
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
      - {series: 'nswatcher_tenant_blocked{tenant="team-a",state="blocked",reason="ShardFailed"}', values: 1x174 stale}
      - {series: 'nswatcher_tenant_blocked{tenant="team-a",state="blocked",reason="MemoryBudgetExhausted"}', values: _x175 1x25}
      - {series: 'nswatcher_tenant_calls_total{tenant="team-b",result="limited"}', values: 0+120x200}
      - {series: 'nswatcher_tenant_shard_memory_bytes{tenant="team-b",pod="executor"}', values: 67108864x200}
      - {series: 'nswatcher_connections_closed_total{limit="connections"}', values: 0+9x200}
      - {series: 'nswatcher_settings_valid{container="injector"}', values: 0x200}
      - {series: 'nswatcher_namespaces{state="paused"}', values: 6x200}
      - {series: nswatcher_missing_rights, values: 2x200}
      - {series: 'nswatcher_label_to_ready_seconds_bucket{le="5.12"}', values: 0x200}
      - {series: 'nswatcher_label_to_ready_seconds_bucket{le="10.24"}', values: 0+1x200}
      - {series: 'nswatcher_label_to_ready_seconds_bucket{le="+Inf"}', values: 0+1x200}
      - {series: 'nswatcher_shards{state="refused",pod="executor"}', values: 1x200}
      - {series: 'nswatcher_shard_memory_bytes{pod="executor"}', values: 95x200}
      - {series: 'nswatcher_shard_memory_budget_bytes{pod="executor"}', values: 100x200}
      - {series: 'nswatcher_requests_total{to="shard"}', values: 0+1000x200}
      - {series: 'nswatcher_request_failures_total{cause="executor"}', values: 0+50x200}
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
          - {labels: '{alertname="NswatcherSettingsRefused"}', value: 1}
          - {labels: '{alertname="NswatcherTenantAtCallLimit"}', value: 1}
          - {labels: '{alertname="NswatcherConnectionsAtLimit"}', value: 1}
    alert_rule_test:
      - alertname: NswatcherNamespacesNotReady
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning, tenant: team-a}
            exp_annotations:
              summary: A labelled namespace is not ready.
              description: Namespace team-a is not ready. Run nswatcher status -o wide.
              runbook_url: https://example.com/runbooks.md#nswatchernamespacesnotready
      - alertname: NswatcherShardsFailing
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning, pod: executor}
            exp_annotations:
              summary: Shards crash or are refused.
              description: 1 shards of pod executor are not serving. Run nswatcher status. Namespace team-a has MemoryBudgetExhausted.
              runbook_url: https://example.com/runbooks.md#nswatchershardsfailing
      - alertname: NswatcherShardBudgetLow
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning, pod: executor}
            exp_annotations:
              summary: The shards' memory budget is nearly spent.
              description: The shards of pod executor use 95% of shards.memoryBudget. Namespace team-b uses 64MiB.
              runbook_url: https://example.com/runbooks.md#nswatchershardbudgetlow
      - alertname: NswatcherTenantAtCallLimit
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: info, tenant: team-b}
            exp_annotations:
              summary: A namespace keeps reaching a limit on its calls.
              description: 2 calls a second to namespace team-b get HTTP 429.
              runbook_url: https://example.com/runbooks.md#nswatchertenantatcalllimit

  - name: silence fires too
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="NswatcherNotProvisioning"}', value: 1}
