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
