# promtool test rules alerts_test.yml
rule_files:
  - alerts.yml

tests:
  - name: HeapgaugeLongPauses
    interval: 1m
    input_series:
      - series: heapgauge_gc_pause_seconds_count{service="good"}
        values: 0+10x10
      - series: heapgauge_gc_pause_seconds_bucket{service="good",le="0.5"}
        values: 0+10x10
      - series: heapgauge_safepoint_seconds_count{service="good"}
        values: 0+1x10
      - series: heapgauge_safepoint_seconds_bucket{service="good",le="0.5"}
        values: 0+1x10
      - series: heapgauge_gc_pause_seconds_count{service="bad"}
        values: 0+10x10
      - series: heapgauge_gc_pause_seconds_bucket{service="bad",le="0.5"}
        values: 0+10x8 89 99
      - series: heapgauge_gc_pause_seconds_count{service="dumped"}
        values: 0+10x10
      - series: heapgauge_gc_pause_seconds_bucket{service="dumped",le="0.5"}
        values: 0+10x10
      - series: heapgauge_safepoint_seconds_count{service="dumped"}
        values: 0+1x10
      - series: heapgauge_safepoint_seconds_bucket{service="dumped",le="0.5"}
        values: 0+1x8 8 9
    alert_rule_test:
      - eval_time: 10m
        alertname: HeapgaugeLongPauses
        exp_alerts:
          - exp_labels: { service: bad, severity: warning }
            exp_annotations:
              summary: bad stopped every thread for over 500 ms
          - exp_labels: { service: dumped, severity: warning }
            exp_annotations:
              summary: dumped stopped every thread for over 500 ms

  - name: HeapgaugeAllocationStalls
    interval: 1m
    input_series:
      - series: heapgauge_allocation_stall_seconds_sum{service="good"}
        values: 0+0.1x10
      - series: heapgauge_allocation_stall_seconds_sum{service="bad"}
        values: 0+3x10
      - series: heapgauge_recorded_seconds_total{service="good",kind="stall"}
        values: 0+60x10
      - series: heapgauge_recorded_seconds_total{service="bad",kind="stall"}
        values: 0+60x10
    alert_rule_test:
      - eval_time: 10m
        alertname: HeapgaugeAllocationStalls
        exp_alerts:
          - exp_labels: { service: bad, severity: warning }
            exp_annotations:
              summary: bad allocates faster than its collector frees

  - name: HeapgaugeNearMemoryLimit
    interval: 1m
    input_series:
      - series: heapgauge_memory_limit_ratio{service="good"}
        values: 0.8x9 0.95
      - series: heapgauge_memory_limit_ratio{service="bad"}
        values: 0.95x10
    alert_rule_test:
      - eval_time: 10m
        alertname: HeapgaugeNearMemoryLimit
        exp_alerts:
          - exp_labels: { service: bad, severity: critical }
            exp_annotations:
              summary: A container of bad is past 90% of its memory limit

  - name: HeapgaugeAgentSilent
    interval: 1m
    input_series:
      - series: heapgauge_instances{service="good",state="silent"}
        values: 0x9 1
      - series: heapgauge_instances{service="bad",state="silent"}
        values: 0x5 1x5
    alert_rule_test:
      - eval_time: 10m
        alertname: HeapgaugeAgentSilent
        exp_alerts:
          - exp_labels: { service: bad, severity: warning }
            exp_annotations:
              summary: An agent of bad has stopped sending, and its process is not known to have ended

  - name: HeapgaugeDataLoss
    interval: 1m
    input_series:
      - series: heapgauge_data_losses_total{service="good"}
        values: 3x10
      - series: heapgauge_data_losses_total{service="bad"}
        values: 0x7 1x3
    alert_rule_test:
      - eval_time: 10m
        alertname: HeapgaugeDataLoss
        exp_alerts:
          - exp_labels: { service: bad, severity: warning }
            exp_annotations:
              summary: bad lost data, so its totals are too low
