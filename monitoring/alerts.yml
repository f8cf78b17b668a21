# Prometheus rules for the metrics of nestjs-distributed-lock/prometheus.
# `job` is the scrape job, and `name` the key template, or the name of a call or a singleton job.
groups:
  - name: nestjs-distributed-lock
    rules:
      - alert: LockHeldTooLong
        expr: sum by (job, name) (lock_long_holders) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.name }} has been held for longer than longHold.'
          description: 'Find the holder with nest-locks list, and free the lock with nest-locks release KEY.'

      - alert: LockLost
        expr: sum by (job, name, reason) (increase(lock_losses_total[10m])) > 0
        labels:
          severity: critical
        annotations:
          summary: 'A hold of {{ $labels.name }} was lost ({{ $labels.reason }}).'
          description: 'Its work may have overlapped with the next holder. The log of the app has the key.'

      - alert: LockRenewalsFailing
        expr: sum by (job) (increase(lock_renewals_total{outcome="failed"}[5m])) > 3
        labels:
          severity: warning
        annotations:
          summary: 'Leases are failing to renew.'
          description: 'Holds are lost if this lasts for most of a lease. Run nest-locks doctor.'

      # The second condition keeps a few refusals on a quiet lock from counting.
      - alert: LockBusyRateHigh
        expr: |
          sum by (job, name) (rate(lock_calls_total{outcome="busy"}[5m]))
            / sum by (job, name) (rate(lock_calls_total[5m])) > 0.1
          and sum by (job, name) (increase(lock_calls_total{outcome="busy"}[5m])) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls for {{ $labels.name }} find it busy.'
          description: 'Shorten the hold, lock a finer key, or raise wait.'

      - alert: LockStoreDown
        expr: min by (job) (lock_store_up) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'A replica cannot use the lock store.'
          description: 'Its locked calls are failing. Run nest-locks doctor.'

      # It reads its own last value, to remember the deadline of a replica that ran the job and then left.
      - record: job_name:lock_job_deadline_timestamp_seconds:max
        expr: |
          max by (job, name) (lock_job_deadline_timestamp_seconds or job_name:lock_job_deadline_timestamp_seconds:max)
          and on (job, name) lock_job_deadline_timestamp_seconds

      - alert: LockJobStopped
        expr: time() - job_name:lock_job_deadline_timestamp_seconds:max > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'No replica has finished {{ $labels.name }} for two ticks.'
          description: 'Run nest-locks jobs, and nest-locks list cron: for a run that is stuck.'

      - alert: LockJobFailed
        expr: sum by (job, name) (increase(lock_job_runs_total{outcome="failed"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: 'A run of {{ $labels.name }} failed.'
          description: 'nest-locks jobs shows the replica, whose log has the error.'
