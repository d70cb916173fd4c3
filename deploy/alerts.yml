# docs/guides/runbook.md has a section for each alert.
groups:
  - name: schemaward
    rules:
      - alert: SchemawardToolQuarantined
        expr: schemaward_quarantined_tools > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} has a tool in quarantine; schemaward status names it"

      # The gauge above misses a server that is no longer listed, as after a short-lived proxy.
      - alert: SchemawardQuarantineBegan
        expr: sum without (code) (increase(schemaward_quarantines_total[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: "A tool was put in quarantine in the last 10 minutes"

      - alert: SchemawardWorkersDying
        expr: sum without (cause) (increase(schemaward_worker_deaths_total{cause!="retired"}[10m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "More than 5 workers have ended in 10 minutes"

      - alert: SchemawardOverloaded
        # A caller beyond its calls_per_minute is no overload, and an issuer has its own alert. The margin is for rounding.
        expr: >-
          sum without (route, verdict) (rate(schemaward_decisions_total{verdict="busy"}[2m]))
          - sum without (reason) (rate(schemaward_access_denials_total{reason=~"rate|issuer_unreachable"}[2m])) > 0.001
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Calls have been answered busy for 5 minutes"

      - alert: SchemawardReducedConfinement
        expr: schemaward_protection == 0
        labels: {severity: critical}
        annotations:
          summary: "Workers run without {{ $labels.protection }}"

      # A target is known for ours by what it has reported, since its job label depends on how it was discovered.
      - record: schemaward:down
        expr: >-
          schemaward_workers == 0 or up{job="schemaward"} == 0
          or (up == 0 and on (job, instance) last_over_time(schemaward_workers[1d]))

      # Only a gateway has sessions, and only gateways stand in for each other.
      - record: schemaward:serving_replicas
        expr: count by (job) (schemaward_sessions and on (job, instance) schemaward_workers > 0)

      - alert: SchemawardCannotDecide
        expr: schemaward:down unless on (job) schemaward:serving_replicas
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Every tool call is being refused"

      - alert: SchemawardReplicaDown
        expr: schemaward:down and on (job) schemaward:serving_replicas
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down, and the other replicas serve its hosts"

      - alert: SchemawardReloadFailed
        expr: increase(schemaward_reloads_total{outcome="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The settings file was rejected, and would stop a restart"

      - alert: SchemawardIssuerUnreachable
        expr: schemaward_issuer_reachable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The token issuer for {{ $labels.server }} cannot be reached"

      - alert: SchemawardToolChanged
        # A server is often upgraded while we restart, and a counter that is first scraped at 1 shows no increase.
        expr: schemaward_unreviewed_tools > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} has changed its tools; run schemaward review"

      - alert: SchemawardStoreFailing
        expr: schemaward_store_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Approvals and quarantines cannot be stored"

      - alert: SchemawardServerFailing
        # Over all replicas. A tool that reports an error, or a server that rejects one request, is working.
        expr: >-
          sum by (job, server) (rate(schemaward_server_calls_total{outcome=~"failed|timeout|withheld"}[5m]))
          / sum by (job, server) (rate(schemaward_server_calls_total{outcome!~"refused|cancelled"}[5m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "More than a tenth of the calls to {{ $labels.server }} fail"

      - alert: SchemawardHostsCannotConnect
        # Such hosts make no calls, so the alert above misses them.
        expr: >-
          sum by (job, server) (rate(schemaward_server_setups_total{outcome="failed"}[5m]))
          / sum by (job, server) (rate(schemaward_server_setups_total[5m])) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Most hosts fail to connect to {{ $labels.server }}, or to list its tools"

      - alert: SchemawardLogLinesDropped
        expr: increase(schemaward_log_lines_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Log lines have been lost, and the audit may have gaps"
