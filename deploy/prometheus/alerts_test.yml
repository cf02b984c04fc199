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

  - name: findings
    interval: 1m
    input_series:
      - series: heapgauge_findings{service="bad",code="deadlock",severity="critical"}
        values: 1x15
      - series: heapgauge_findings{service="bad",code="heap_exhausted",severity="critical"}
        values: 1x15
      - series: heapgauge_findings{service="bad",code="unresponsive",severity="critical"}
        values: 1x15
      - series: heapgauge_findings{service="bad",code="heap_leak",severity="warning"}
        values: 1x15
      - series: heapgauge_findings{service="bad",code="pool_exhausted",severity="warning"}
        values: 1x15
      - series: heapgauge_findings{service="bad",code="pinned_threads",severity="warning"}
        values: 1x15
      - series: heapgauge_findings{service="bad",code="explicit_gc",severity="warning"}
        values: 1x15
      - series: heapgauge_findings{service="bad",code="humongous_allocations",severity="warning"}
        values: 1x15
      - series: heapgauge_findings{service="bad",code="premature_promotion",severity="warning"}
        values: 1x15
      - series: heapgauge_findings{service="mild",code="unresponsive",severity="warning"}
        values: 1x15
      - series: heapgauge_findings{service="mild",code="heap_leak",severity="info"}
        values: 1x15
      - series: heapgauge_findings{service="mild",code="pool_exhausted",severity="info"}
        values: 1x15
      - series: heapgauge_findings{service="mild",code="pinned_threads",severity="info"}
        values: 1x15
      - series: heapgauge_findings{service="mild",code="explicit_gc",severity="info"}
        values: 1x15
      - series: heapgauge_findings{service="brief",code="pool_exhausted",severity="critical"}
        values: _x10 1x5
      - series: heapgauge_findings{service="brief",code="pinned_threads",severity="critical"}
        values: _x10 1x5
      - series: heapgauge_findings{service="brief",code="explicit_gc",severity="critical"}
        values: _x10 1x5
    alert_rule_test:
      - eval_time: 15m
        alertname: HeapgaugeDeadlock
        exp_alerts:
          - exp_labels: { service: bad, severity: critical }
            exp_annotations:
              summary: "Threads of bad are deadlocked"
      - eval_time: 15m
        alertname: HeapgaugeHeapExhausted
        exp_alerts:
          - exp_labels: { service: bad, severity: critical }
            exp_annotations:
              summary: "bad has run out of heap or metaspace"
      - eval_time: 15m
        alertname: HeapgaugeUnresponsive
        exp_alerts:
          - exp_labels: { service: bad, severity: critical }
            exp_annotations:
              summary: "A JVM of bad was stopped, or did not answer, for ten seconds or more"
      - eval_time: 15m
        alertname: HeapgaugeHeapLeak
        exp_alerts:
          - exp_labels: { service: bad, severity: warning }
            exp_annotations:
              summary: "bad leaks, and heapgauge's findings name the line"
              description: "`heapgauge findings --service bad --from now-1h` shows it, or for a slower leak now-6h, now-1d or now-7d."
      - eval_time: 15m
        alertname: HeapgaugePoolExhausted
        exp_alerts:
          - exp_labels: { service: bad, severity: warning }
            exp_annotations:
              summary: "Threads of bad wait for a pool or a semaphore"
      - eval_time: 15m
        alertname: HeapgaugePinnedThreads
        exp_alerts:
          - exp_labels: { service: bad, severity: warning }
            exp_annotations:
              summary: "Virtual threads of bad block their carriers"
      - eval_time: 15m
        alertname: HeapgaugeAvoidableCollections
        exp_alerts:
          - exp_labels: { service: bad, code: explicit_gc, severity: warning }
            exp_annotations:
              summary: "bad collects more than it needs to: explicit_gc"
          - exp_labels: { service: bad, code: humongous_allocations, severity: warning }
            exp_annotations:
              summary: "bad collects more than it needs to: humongous_allocations"
          - exp_labels: { service: bad, code: premature_promotion, severity: warning }
            exp_annotations:
              summary: "bad collects more than it needs to: premature_promotion"
