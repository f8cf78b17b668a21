# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a long hold alerts until it ends, and one that ends soon does not
    interval: 1m
    input_series:
      - { series: 'lock_long_holders{job="shop", name="stuck"}', values: '0 1x5 0x5' }
      - { series: 'lock_long_holders{job="shop", name="slow"}', values: '0 0 0 1 0x8' }
    alert_rule_test:
      - eval_time: 3m
        alertname: LockHeldTooLong
        exp_alerts:
          - exp_labels: { job: shop, name: stuck, severity: warning }
            exp_annotations:
              summary: stuck has been held for longer than longHold.
              description: Find the holder with nest-locks list, and free the lock with nest-locks release KEY.
      - { eval_time: 8m, alertname: LockHeldTooLong, exp_alerts: [] }

  - name: one loss alerts, and a restart does not
    interval: 1m
    input_series:
      - { series: 'lock_losses_total{job="shop", name="a", reason="expired"}', values: '0 0 1x20' }
      - { series: 'lock_losses_total{job="shop", name="b", reason="expired"}', values: '5 5 0x20' }
    alert_rule_test:
      - eval_time: 3m
        alertname: LockLost
        exp_alerts:
          - exp_labels: { job: shop, name: a, reason: expired, severity: critical }
            exp_annotations:
              summary: A hold of a was lost (expired).
              description: Its work may have overlapped with the next holder. The log of the app has the key.
      - { eval_time: 15m, alertname: LockLost, exp_alerts: [] }

  - name: repeated renewal failures alert, and a single one does not
    interval: 1m
    input_series:
      - { series: 'lock_renewals_total{job="shop", name="a", outcome="failed"}', values: '0+5x5' }
      - { series: 'lock_renewals_total{job="blog", name="a", outcome="failed"}', values: '0 1x4' }
      - { series: 'lock_renewals_total{job="blog", name="a", outcome="ok"}', values: '0+50x5' }
    alert_rule_test:
      - eval_time: 5m
        alertname: LockRenewalsFailing
        exp_alerts:
          - exp_labels: { job: shop, severity: warning }
            exp_annotations:
              summary: Leases are failing to renew.
              description: Holds are lost if this lasts for most of a lease. Run nest-locks doctor.

  - name: a high share of busy calls alerts, unless the lock is quiet
    interval: 1m
    input_series:
      - { series: 'lock_calls_total{job="shop", name="hot", outcome="busy"}', values: '0+25x20' }
      - { series: 'lock_calls_total{job="shop", name="hot", outcome="acquired"}', values: '0+75x20' }
      - { series: 'lock_calls_total{job="shop", name="fine", outcome="busy"}', values: '0+25x20' }
      - { series: 'lock_calls_total{job="shop", name="fine", outcome="acquired"}', values: '0+900x20' }
      - { series: 'lock_calls_total{job="shop", name="quiet", outcome="busy"}', values: '0+1x20' }
    alert_rule_test:
      - { eval_time: 5m, alertname: LockBusyRateHigh, exp_alerts: [] }
      - eval_time: 15m
        alertname: LockBusyRateHigh
        exp_alerts:
          - exp_labels: { job: shop, name: hot, severity: warning }
            exp_annotations:
              summary: 25% of the calls for hot find it busy.
              description: Shorten the hold, lock a finer key, or raise wait.

  - name: one replica without the store alerts
    interval: 1m
    input_series:
      - { series: 'lock_store_up{job="shop", instance="1"}', values: '1x5' }
      - { series: 'lock_store_up{job="shop", instance="2"}', values: '1 0x4' }
    alert_rule_test:
      - { eval_time: 1m, alertname: LockStoreDown, exp_alerts: [] }
      - eval_time: 3m
        alertname: LockStoreDown
        exp_alerts:
          - exp_labels: { job: shop, severity: critical }
            exp_annotations:
              summary: A replica cannot use the lock store.
              description: Its locked calls are failing. Run nest-locks doctor.

  - name: a job alerts when no replica runs it, not when its runner has left or the job was removed
    interval: 1m
    input_series:
      - series: 'lock_job_deadline_timestamp_seconds{job="shop", instance="1", name="stopped"}'
        values: '120+60x3 300x20'
      - series: 'lock_job_deadline_timestamp_seconds{job="shop", instance="1", name="running"}'
        values: '120+60x24'
      - series: 'lock_job_deadline_timestamp_seconds{job="shop", instance="2", name="running"}'
        values: '120x24'
      - series: 'lock_job_deadline_timestamp_seconds{job="shop", instance="2", name="daily"}'
        values: '60x24'
      - series: 'lock_job_deadline_timestamp_seconds{job="shop", instance="3", name="daily"}'
        values: '86460x2 stale'
      - series: 'lock_job_deadline_timestamp_seconds{job="shop", instance="1", name="removed"}'
        values: '120x2 stale'
    alert_rule_test:
      - { eval_time: 9m, alertname: LockJobStopped, exp_alerts: [] }
      - eval_time: 20m
        alertname: LockJobStopped
        exp_alerts:
          - exp_labels: { job: shop, name: stopped, severity: critical }
            exp_annotations:
              summary: No replica has finished stopped for two ticks.
              description: 'Run nest-locks jobs, and nest-locks list cron: for a run that is stuck.'

  - name: a failed run alerts
    interval: 1m
    input_series:
      - { series: 'lock_job_runs_total{job="shop", name="a", outcome="failed"}', values: '0 0 1x3' }
      - { series: 'lock_job_runs_total{job="shop", name="b", outcome="ok"}', values: '0+1x5' }
    alert_rule_test:
      - eval_time: 3m
        alertname: LockJobFailed
        exp_alerts:
          - exp_labels: { job: shop, name: a, severity: warning }
            exp_annotations:
              summary: A run of a failed.
              description: nest-locks jobs shows the replica, whose log has the error.
