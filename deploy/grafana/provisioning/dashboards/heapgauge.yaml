apiVersion: 1
providers:
  - name: heapgauge
    folder: heapgauge
    type: file
    options:
      path: /etc/grafana/dashboards
