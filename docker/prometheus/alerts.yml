# docs/operations.md says what to do about each. A desk may send one request a day, so these go by
# states and counts, not by rates.
groups:
  - name: rankglu
    rules:
      - alert: RankGLUDown
        expr: up{job="rankglu"} == 0
        for: 2m
        labels: { severity: page }
      - alert: RankGLUServerErrors
        expr: sum by (status) (increase(rankglu_requests_total{status=~"500|507"}[15m])) > 0
        labels: { severity: page }
      - alert: RankGLUOverloaded
        expr: sum(increase(rankglu_requests_total{status="503", route!="/readyz"}[5m])) > 0
        for: 10m
        labels: { severity: ticket }
      - alert: RankGLUPublicationLate
        # Over 30 hours old from Tuesday to Friday (UTC); over 78 on the days around a weekend.
        expr: >
          max by (universe) (rankglu_publication_age_seconds) > 78 * 3600
          or (max by (universe) (rankglu_publication_age_seconds) > 30 * 3600
              and on () (day_of_week() >= 2 and day_of_week() <= 5))
        labels: { severity: page }
      - alert: RankGLUModelSwapFailed
        expr: max by (universe) (rankglu_model_swap_failed) == 1
        for: 2m
        labels: { severity: page }
      - alert: RankGLUCacheDown
        expr: min(rankglu_cache_up) == 0
        for: 10m
        labels: { severity: ticket }
      - alert: RankGLUMonitorFailing
        expr: min by (universe) (rankglu_monitor_up) == 0
        for: 30m
        labels: { severity: ticket }
      - alert: RankGLUShadowFailing
        expr: sum by (universe) (increase(rankglu_shadow_failures_total[1h])) > 0
        labels: { severity: ticket }
      - alert: RankGLURealisedICLow
        expr: >
          min by (universe) (rankglu_realised_ic{role="published"})
            < min by (universe) (rankglu_expected_ic{bound="low"})
          and max by (universe) (rankglu_realised_days{role="published"}) >= 60
        labels: { severity: ticket }
      - alert: RankGLUInputDrift
        # One crash day shifts everything; a week of it, or lost values, is a fault or a new regime.
        expr: >
          max by (universe) (avg_over_time(rankglu_input_drift{measure="shift"}[7d])) > 1.2
          or max by (universe) (rankglu_input_drift{measure="missing"}) > 0.05
        labels: { severity: ticket }
      - alert: RankGLUTurnoverHigh
        expr: max by (universe) (rankglu_turnover) > 0.9
        labels: { severity: ticket }
