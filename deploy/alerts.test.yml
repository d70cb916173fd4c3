# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: each alert is silent while all is well, and fires after
    interval: 1m
    input_series:
      - {series: 'schemaward_quarantined_tools{server="crm"}', values: 0x10 1x10}
      - {series: 'schemaward_quarantines_total{code="timeout"}', values: 0x15 1x5}
      - {series: 'schemaward_worker_deaths_total{cause="retired"}', values: 0+9x21}
      - {series: 'schemaward_worker_deaths_total{cause="timeout"}', values: 0x10 1+1x10}
      - {series: 'schemaward_decisions_total{route="arguments", verdict="busy"}', values: 0x2 9x7 10+1x10}
      - {series: 'schemaward_access_denials_total{reason="rate"}', values: 0x21}
      - {series: 'schemaward_protection{protection="seccomp"}', values: 1x10 0x10}
      - {series: schemaward_workers, values: 4x10 0x10}
      - {series: 'schemaward_reloads_total{outcome="failed"}', values: 0x10 1x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: []}
    alert_rule_test:
      - alertname: SchemawardToolQuarantined
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, server: crm}
            exp_annotations: {summary: "crm has a tool in quarantine; schemaward status names it"}
      - alertname: SchemawardQuarantineBegan
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: "A tool was put in quarantine in the last 10 minutes"}
      - alertname: SchemawardWorkersDying
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "More than 5 workers have ended in 10 minutes"}
      - alertname: SchemawardOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Calls have been answered busy for 5 minutes"}
      - alertname: SchemawardReducedConfinement
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, protection: seccomp}
            exp_annotations: {summary: "Workers run without seccomp"}
      - alertname: SchemawardCannotDecide
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Every tool call is being refused"}
      - alertname: SchemawardReloadFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, outcome: failed}
            exp_annotations: {summary: "The settings file was rejected, and would stop a restart"}

  - name: a sidecar that goes down is noticed under any job label, and another pod is not
    interval: 1m
    input_series:
      - {series: 'up{job="kubernetes-pods", instance="ours"}', values: 1x5 0x20}
      - {series: 'schemaward_workers{job="kubernetes-pods", instance="ours"}', values: 4x5 stale}
      - {series: 'up{job="kubernetes-pods", instance="other"}', values: 1x5 0x20}
    alert_rule_test:
      - alertname: SchemawardCannotDecide
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: kubernetes-pods, instance: ours}
            exp_annotations: {summary: "Every tool call is being refused"}

  - name: an issuer that stays down
    interval: 1m
    input_series:
      - {series: 'schemaward_issuer_reachable{server="crm"}', values: 1x2 0 1x6 0x10}
    alert_rule_test:
      - {alertname: SchemawardIssuerUnreachable, eval_time: 4m, exp_alerts: []}
      - alertname: SchemawardIssuerUnreachable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, server: crm}
            exp_annotations: {summary: "The token issuer for crm cannot be reached"}

  - name: a changed tool until it is approved, and a store that fails
    interval: 1m
    input_series:
      - {series: 'schemaward_unreviewed_tools{server="crm"}', values: 2x5 0x10}
      - {series: schemaward_store_failing, values: 0x5 1x10}
    alert_rule_test:
      - alertname: SchemawardToolChanged
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, server: crm}
            exp_annotations: {summary: "crm has changed its tools; run schemaward review"}
      - {alertname: SchemawardToolChanged, eval_time: 10m, exp_alerts: []}
      - {alertname: SchemawardStoreFailing, eval_time: 4m, exp_alerts: []}
      - alertname: SchemawardStoreFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Approvals and quarantines cannot be stored"}

  - name: a server that goes down, beside one with a few failures, one whose callers are refused, and an idle one
    interval: 1m
    input_series:
      - {series: 'schemaward_server_calls_total{instance="a", server="crm", outcome="ok"}', values: 0+60x10 600x15}
      - {series: 'schemaward_server_calls_total{instance="a", server="crm", outcome="failed"}', values: 0x10 60+60x15}
      - {series: 'schemaward_server_calls_total{instance="b", server="crm", outcome="refused"}', values: 0+900x26}
      - {series: 'schemaward_server_calls_total{instance="a", server="flaky", outcome="timeout"}', values: 0+5x26}
      - {series: 'schemaward_server_calls_total{instance="b", server="flaky", outcome="tool_error"}', values: 0+60x26}
      - {series: 'schemaward_server_calls_total{instance="a", server="misused", outcome="refused"}', values: 0+60x26}
      - {series: 'schemaward_server_calls_total{instance="a", server="misused", outcome="failed"}', values: 0x26}
      - {series: 'schemaward_server_calls_total{instance="a", server="idle", outcome="failed"}', values: 7x26}
    alert_rule_test:
      - {alertname: SchemawardServerFailing, eval_time: 13m, exp_alerts: []}
      - alertname: SchemawardServerFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, server: crm}
            exp_annotations: {summary: "More than a tenth of the calls to crm fail"}

  - name: a server that no host can connect to, beside one that fails now and then
    interval: 1m
    input_series:
      - {series: 'schemaward_server_setups_total{server="crm", outcome="ok"}', values: 0+6x10 60x15}
      - {series: 'schemaward_server_setups_total{server="crm", outcome="failed"}', values: 0x10 3+3x15}
      - {series: 'schemaward_server_setups_total{server="flaky", outcome="ok"}', values: 0+6x26}
      - {series: 'schemaward_server_setups_total{server="flaky", outcome="failed"}', values: 0+1x26}
    alert_rule_test:
      - {alertname: SchemawardHostsCannotConnect, eval_time: 13m, exp_alerts: []}
      - alertname: SchemawardHostsCannotConnect
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical, server: crm}
            exp_annotations: {summary: "Most hosts fail to connect to crm, or to list its tools"}

  - name: callers beyond their rate, or without their issuer, are no overload
    interval: 1m
    input_series:
      - {series: 'schemaward_decisions_total{route="arguments", verdict="busy"}', values: 0+7x20}
      - {series: 'schemaward_decisions_total{route="other", verdict="busy"}', values: 0+3x20}
      - {series: 'schemaward_access_denials_total{reason="rate"}', values: 0+1x20}
      - {series: 'schemaward_access_denials_total{reason="issuer_unreachable"}', values: 0+9x20}
    alert_rule_test:
      - {alertname: SchemawardOverloaded, eval_time: 20m, exp_alerts: []}

  - name: dropped log lines, until ten minutes pass without one
    interval: 1m
    input_series:
      - {series: schemaward_log_lines_dropped_total, values: 0x5 3x20}
    alert_rule_test:
      - {alertname: SchemawardLogLinesDropped, eval_time: 5m, exp_alerts: []}
      - alertname: SchemawardLogLinesDropped
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Log lines have been lost, and the audit may have gaps"}
      - {alertname: SchemawardLogLinesDropped, eval_time: 20m, exp_alerts: []}

  - name: one of two replicas stops, and then the other
    interval: 1m
    input_series:
      - {series: 'up{job="gateway", instance="a"}', values: 1x2 0x25}
      - {series: 'schemaward_workers{job="gateway", instance="a"}', values: 4x2 stale}
      - {series: 'up{job="gateway", instance="b"}', values: 1x15 0x10}
      - {series: 'schemaward_workers{job="gateway", instance="b"}', values: 4x15 stale}
      - {series: 'schemaward_sessions{job="gateway", instance="b"}', values: 3x15 stale}
    alert_rule_test:
      - {alertname: SchemawardCannotDecide, eval_time: 14m, exp_alerts: []}
      - alertname: SchemawardReplicaDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning, job: gateway, instance: a}
            exp_annotations: {summary: "a is down, and the other replicas serve its hosts"}
      - alertname: SchemawardCannotDecide
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: gateway, instance: a}
            exp_annotations: {summary: "Every tool call is being refused"}
          - exp_labels: {severity: critical, job: gateway, instance: b}
            exp_annotations: {summary: "Every tool call is being refused"}
