groups:
- name: neap
  rules:
  - alert: NeapHasNoLeader
    expr: max by (job) (neap_leader) == 0 or absent(neap_leader)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of Neap is running the loop, so the cluster neither grows nor shrinks.
  - alert: NeapLoopIsStuck
    expr: time() - neap_last_tick_timestamp_seconds > 120
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: Neap's loop has not run for over two minutes.
  - alert: NeapViewIsStale
    expr: neap_stale == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Neap cannot read the cluster or the cloud, and removes nothing. /readyz gives the cause.
  - alert: NeapPoolIsNotReady
    expr: neap_pool_condition{condition="Ready"} == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Pool {{ $labels.pool }} is invalid or has nothing to buy. Its Ready condition gives the cause.
  - alert: NeapPodsCannotRun
    expr: neap_unschedulable_pods{reason!~"Expendable|SchedulingGated"} > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} pods wait for the reason {{ $labels.reason }}. Ask `neap why pod/NAMESPACE/NAME`."
  - alert: NeapPoolIsNearItsLimit
    expr: |
      neap_pool_allocatable / neap_pool_limit > 0.9
      or neap_hourly_cost / ignoring (resource) group_right neap_pool_limit{resource="hourly_cost"} > 0.9
      or sum without (state, capacity_type) (neap_nodes) / ignoring (resource) group_right neap_pool_limit{resource="nodes"} > 0.9
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Pool {{ $labels.pool }} has used over 90% of its limit on {{ $labels.resource }}.
  - alert: NeapCallsKeepFailing
    expr: rate(neap_effect_errors_total[15m]) / rate(neap_effect_duration_seconds_count[15m]) > 0.5
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Over half of Neap's {{ $labels.effect }} calls fail. Its log gives the cause.
  - alert: NeapRejectedItsOwnPlan
    expr: increase(neap_events_total{kind="PlanRejected"}[30m]) > 0
    labels: {severity: warning}
    annotations:
      summary: A plan failed, and its SetAside events say what Neap does without. This is a bug in Neap; report it with the output of `neap snapshot`.
