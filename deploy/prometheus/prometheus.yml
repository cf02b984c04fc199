global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # Every server gives the whole fleet's figures, so scrape one address, not each replica.
  - job_name: heapgauge
    authorization:
      credentials_file: /run/secrets/heapgauge-read-token
    static_configs:
      - targets: ["server:4780"]
