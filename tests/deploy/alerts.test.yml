# The clock starts on Thursday 1970-01-01.
rule_files: [../../docker/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy service raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="rankglu"}', values: 1x60 }
      - { series: 'rankglu_requests_total{status="200"}', values: 0+1x60 }
      - { series: 'rankglu_requests_total{status="500"}', values: 0x60 }
      - { series: 'rankglu_requests_total{status="503", route="/readyz"}', values: 0+1x60 }
      - { series: 'rankglu_publication_age_seconds{universe="u"}', values: 80000x60 }
      - { series: 'rankglu_model_swap_failed{universe="u"}', values: 0x60 }
      - { series: rankglu_cache_up, values: 1x60 }
      - { series: 'rankglu_monitor_up{universe="u"}', values: 1x60 }
      - { series: 'rankglu_shadow_failures_total{universe="u"}', values: 0x60 }
      - { series: 'rankglu_realised_ic{universe="u", role="published"}', values: -0.2x60 }
      - { series: 'rankglu_realised_days{universe="u", role="published"}', values: 10x60 }
      - { series: 'rankglu_expected_ic{universe="u", bound="low"}', values: 0.01x60 }
      - { series: 'rankglu_input_drift{universe="u", measure="shift"}', values: 0.5x59 2.5 }
      - { series: 'rankglu_turnover{universe="u"}', values: 0.4x60 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 60m, exp_samples: [] }

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: 'up{job="rankglu"}', values: 0x60 }
      - { series: 'rankglu_requests_total{status="507"}', values: 0x55 1x5 }
      - { series: 'rankglu_requests_total{status="503", route="/v1/rank"}', values: 0+1x60 }
      - { series: 'rankglu_publication_age_seconds{universe="u"}', values: 120000x60 }
      - { series: 'rankglu_model_swap_failed{universe="u"}', values: 1x60 }
      - { series: rankglu_cache_up, values: 0x60 }
      - { series: 'rankglu_monitor_up{universe="u"}', values: 0x60 }
      - { series: 'rankglu_shadow_failures_total{universe="u"}', values: 0x30 1x30 }
      - { series: 'rankglu_realised_ic{universe="u", role="published"}', values: 0x60 }
      - { series: 'rankglu_realised_days{universe="u", role="published"}', values: 60x60 }
      - { series: 'rankglu_expected_ic{universe="u", bound="low"}', values: 0.01x60 }
      - { series: 'rankglu_input_drift{universe="u", measure="shift"}', values: 1.5x60 }
      - { series: 'rankglu_turnover{universe="u"}', values: 0.95x60 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 60m
        exp_samples: [{ labels: "{}", value: 11 }]

  - name: a weekend is not late, and a missed Monday is
    interval: 1m
    input_series:
      # Published on Friday at 10:00, and never again.
      - { series: 'rankglu_publication_age_seconds{universe="u"}', values: -122400+60x7200 }
    alert_rule_test:
      - { alertname: RankGLUPublicationLate, eval_time: 4d12h, exp_alerts: [] }
      - alertname: RankGLUPublicationLate
        eval_time: 4d17h
        exp_alerts: [{ exp_labels: { universe: u, severity: page } }]
