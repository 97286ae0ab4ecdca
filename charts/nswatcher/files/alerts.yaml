# A plain Prometheus rule file. The chart wraps it in a PrometheusRule and adds each alert's runbook_url.
groups:
  - name: nswatcher
    rules:
      - alert: NswatcherNotProvisioning
        expr: absent(nswatcher_namespaces)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No executor sidecar is at work.
          description: No sidecar that holds the executor's Lease is being scraped, so namespaces may be neither onboarded nor repaired, and functions may get no pods.
      - alert: NswatcherTargetDown
        expr: up{job="nswatcher"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A sidecar or an injector does not answer.
          description: nswatcher in pod {{ $labels.pod }} cannot be scraped.
      - alert: NswatcherRightsMissing
        expr: nswatcher_missing_rights > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: One of Fission's accounts lacks a right that nswatcher needs.
          description: The account of pod {{ $labels.pod }} lacks {{ $value }} rights. Run nswatcher check --fix.
      - alert: NswatcherNamespacesNotReady
        # The reason is left out, so that a change of it does not restart the clock.
        expr: max by (tenant) (nswatcher_tenant_blocked{state=~"blocked|pending"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A labelled namespace is not ready.
          description: Namespace {{ $labels.tenant }} is not ready. Run nswatcher status -o wide.
      - alert: NswatcherSettingsRefused
        expr: min(nswatcher_settings_valid{container="injector"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The ConfigMap of settings is missing or invalid.
          description: The last good settings stay in force. The Event SettingsRefused on the ConfigMap nswatcher names the fault.
      - alert: NswatcherOffboardingPaused
        expr: max(nswatcher_namespaces{state="paused"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Offboarding waits for a confirmation.
          description: "{{ $value }} namespaces lost the label at once. They are still served."
      - alert: NswatcherOnboardingSlow
        expr: histogram_quantile(0.5, sum by (le) (rate(nswatcher_label_to_ready_seconds_bucket[30m]))) > 5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Onboarding is slow.
          description: The median from label to ready is {{ $value | humanizeDuration }}.
      - alert: NswatcherShardsFailing
        expr: sum by (namespace, pod) (nswatcher_shards{state=~"failing|refused"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Shards crash or are refused.
          description: >-
            {{ $value }} shards of pod {{ $labels.pod }} are not serving. Run nswatcher status.
            {{- range query `topk(5, max by (tenant, reason) (nswatcher_tenant_blocked{reason=~"Shard.+|MemoryBudgetExhausted"}))` }}
            Namespace {{ .Labels.tenant }} has {{ .Labels.reason }}.{{ end }}
      - alert: NswatcherShardBudgetLow
        expr: nswatcher_shard_memory_bytes / (nswatcher_shard_memory_budget_bytes > 0) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The shards' memory budget is nearly spent.
          description: >-
            The shards of pod {{ $labels.pod }} use {{ $value | humanizePercentage }} of shards.memoryBudget.
            {{- range printf `topk(3, nswatcher_tenant_shard_memory_bytes{pod=%q})` $labels.pod | query }}
            Namespace {{ .Labels.tenant }} uses {{ .Value | humanize1024 }}B.{{ end }}
      - alert: NswatcherRequestsFailing
        # A function that times out or drops its connection is for its owner to fix.
        expr: sum by (cause) (rate(nswatcher_request_failures_total{cause!="function"}[5m])) > scalar(sum(rate(nswatcher_requests_total[5m]))) / 100
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: More than one call in a hundred does not reach its function.
          description: "{{ $value | humanize }} calls a second fail with the cause {{ $labels.cause }}."
      - alert: NswatcherTenantAtCallLimit
        expr: sum by (tenant) (rate(nswatcher_tenant_calls_total{result="limited"}[5m])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A namespace keeps reaching a limit on its calls.
          description: "{{ $value | humanize }} calls a second to namespace {{ $labels.tenant }} get HTTP 429."
      - alert: NswatcherConnectionsAtLimit
        expr: sum by (pod) (rate(nswatcher_connections_closed_total{limit="connections"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A router pod has all the connections that it may keep.
          description: Pod {{ $labels.pod }} closes or refuses {{ $value | humanize }} connections a second to stay within routes.maxConnections.
      - alert: NswatcherPrunerFailing
        expr: |-
          sum(increase(nswatcher_pruner_rounds_total{result="error"}[3h])) > 0
          unless sum(increase(nswatcher_pruner_rounds_total{result="ok"}[3h])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Orphaned archives are not pruned.
          description: Every pruning round of the last three hours has failed, so Fission's storage only grows.
      - alert: NswatcherFissionPrunerRunning
        expr: max(nswatcher_fission_pruner_pods) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Fission's own archive pruner is running.
          description: A storage pod runs with Fission's pruner on, which deletes the archives of managed namespaces. Run nswatcher check.
      - alert: NswatcherCertificateExpiring
        expr: (nswatcher_injector_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: The injector's certificate was not renewed.
          description: It expires in {{ $value | humanizeDuration }}, and then no Fission pod can be created.
