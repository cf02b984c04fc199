# The dashboards find these by uid.
apiVersion: 1
datasources:
  - name: heapgauge profiles
    uid: heapgauge-profiles
    type: grafana-pyroscope-datasource
    access: proxy
    url: $HEAPGAUGE_URL
    basicAuth: true
    basicAuthUser: grafana
    secureJsonData:
      basicAuthPassword: $HEAPGAUGE_READ_TOKEN
    jsonData:
      minStep: 5s
  - name: heapgauge metrics
    uid: heapgauge-prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    jsonData:
      timeInterval: 15s
