groups:
  - name: heapgauge
    rules:
      # A kind that a service does not record has no series, so each is judged alone.
      - alert: HeapgaugeLongPauses
        expr: |-
          sum by (service) (
            increase(heapgauge_gc_pause_seconds_count[5m])
            - ignoring (le) increase(heapgauge_gc_pause_seconds_bucket{le="0.5"}[5m])
          ) > 0.5
          or sum by (service) (
            increase(heapgauge_safepoint_seconds_count[5m])
            - ignoring (le) increase(heapgauge_safepoint_seconds_bucket{le="0.5"}[5m])
          ) > 0.5
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.service }} stopped every thread for over 500 ms"

      - alert: HeapgaugeAllocationStalls
        expr: |-
          sum by (service) (rate(heapgauge_allocation_stall_seconds_sum[5m]))
          / sum by (service) (rate(heapgauge_recorded_seconds_total{kind="stall"}[5m])) > 0.01
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.service }} allocates faster than its collector frees"

      - alert: HeapgaugeNearMemoryLimit
        expr: max by (service) (heapgauge_memory_limit_ratio) > 0.9
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "A container of {{ $labels.service }} is past 90% of its memory limit"

      - alert: HeapgaugeAgentSilent
        expr: max by (service) (heapgauge_instances{state="silent"}) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "An agent of {{ $labels.service }} has stopped sending, and its process is not known to have ended"

      - alert: HeapgaugeDataLoss
        expr: sum by (service) (increase(heapgauge_data_losses_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.service }} lost data, so its totals are too low"

  # A finding looks back five minutes, so one short incident holds it open for that long. Leaks
  # and growth look back up to a week, while their instance runs.
  - name: heapgauge-findings
    rules:
      - alert: HeapgaugeDeadlock
        expr: |-
          max by (service) (heapgauge_findings{code="deadlock"}) > 0
        labels:
          severity: critical
        annotations:
          summary: "Threads of {{ $labels.service }} are deadlocked"

      - alert: HeapgaugeHeapExhausted
        expr: |-
          max by (service) (heapgauge_findings{code="heap_exhausted"}) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.service }} has run out of heap or metaspace"

      - alert: HeapgaugeUnresponsive
        expr: |-
          max by (service) (heapgauge_findings{code="unresponsive",severity="critical"}) > 0
        labels:
          severity: critical
        annotations:
          summary: "A JVM of {{ $labels.service }} was stopped, or did not answer, for ten seconds or more"

      - alert: HeapgaugeHeapLeak
        expr: |-
          max by (service) (heapgauge_findings{code="heap_leak",severity!="info"}) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.service }} leaks, and heapgauge's findings name the line"
          description: "`heapgauge findings --service {{ $labels.service }} --from now-1h` shows it, or for a slower leak now-6h, now-1d or now-7d."

      - alert: HeapgaugePoolExhausted
        expr: |-
          max by (service) (heapgauge_findings{code="pool_exhausted",severity!="info"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Threads of {{ $labels.service }} wait for a pool or a semaphore"

      - alert: HeapgaugePinnedThreads
        expr: |-
          max by (service) (heapgauge_findings{code="pinned_threads",severity!="info"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Virtual threads of {{ $labels.service }} block their carriers"

      - alert: HeapgaugeAvoidableCollections
        expr: |-
          max by (service, code) (heapgauge_findings{code=~"explicit_gc|humongous_allocations|premature_promotion",severity!="info"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.service }} collects more than it needs to: {{ $labels.code }}"
