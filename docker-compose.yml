# The whole system. After `docker compose up --build`, heapgauge is at http://127.0.0.1:4780,
# Grafana at http://127.0.0.1:3000 and Prometheus at http://127.0.0.1:9090. The dashboard asks
# for the read token, which is `example-read` unless you set READ_TOKEN.

name: heapgauge

x-heapgauge: &heapgauge
  build:
    context: .
    dockerfile: deploy/Dockerfile
  restart: unless-stopped

services:
  postgres:
    image: postgres:15.18-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: heapgauge
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-heapgauge}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the image's first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, heapgauge]
      interval: 2s
      retries: 30

  server:
    <<: *heapgauge
    command: [heapgauge, serve]
    environment:
      HEAPGAUGE_LISTEN: 0.0.0.0:4780
      HEAPGAUGE_INGEST_TOKEN: &ingest-token ${INGEST_TOKEN:-example-ingest}
      HEAPGAUGE_READ_TOKEN: &read-token ${READ_TOKEN:-example-read}
      HEAPGAUGE_DATABASE: postgres://heapgauge@postgres/heapgauge
      PGPASSWORD: ${POSTGRES_PASSWORD:-heapgauge}
    ports:
      - 127.0.0.1:4780:4780
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, curl, --fail, --silent, http://127.0.0.1:4780/readyz]
      interval: 5s

  agent:
    <<: *heapgauge
    command: [heapgauge-agent, simulate]
    environment:
      HEAPGAUGE_SERVER: http://server:4780
      HEAPGAUGE_TOKEN: *ingest-token
      HEAPGAUGE_SERVICE: shop
      HEAPGAUGE_SCENARIO: mixed
    # Longer than the agent's 30 s flush.
    stop_grace_period: 35s
    volumes:
      - spool:/var/lib/heapgauge
    depends_on:
      - server

  catalogue:
    image: eclipse-temurin:21.0.8_9-jdk
    restart: unless-stopped
    # The agent's user, so that the agent needs no capability.
    user: "10001:10001"
    working_dir: /app
    command: [java, -Xmx128m, Catalogue.java]
    mem_limit: 512m
    volumes:
      - ./deploy/example:/app:ro

  catalogue-agent:
    <<: *heapgauge
    command: [heapgauge-agent, watch, --all]
    user: "10001:10001"
    pid: service:catalogue
    cap_drop: [ALL]
    environment:
      HEAPGAUGE_SERVER: http://server:4780
      HEAPGAUGE_TOKEN: *ingest-token
      HEAPGAUGE_SERVICE: catalogue
      HEAPGAUGE_TRIM_INTERVAL: 1m
    stop_grace_period: 35s
    volumes:
      - spool:/var/lib/heapgauge
    depends_on:
      - catalogue
      - server

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    configs:
      - source: read-token
        target: /run/secrets/heapgauge-read-token
    healthcheck:
      test: [CMD, wget, --quiet, --spider, http://127.0.0.1:9090/-/ready]
      interval: 5s

  grafana:
    # Before 12.2, Grafana draws the sum over each step where the panels say "a second".
    image: grafana/grafana:12.2.1
    restart: unless-stopped
    environment:
      HEAPGAUGE_URL: http://server:4780
      HEAPGAUGE_READ_TOKEN: *read-token
      PROMETHEUS_URL: http://prometheus:9090
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on:
      prometheus:
        condition: service_healthy
      server:
        condition: service_healthy
    healthcheck:
      test: [CMD, wget, --quiet, --spider, http://127.0.0.1:3000/api/health]
      interval: 5s
      start_period: 60s

configs:
  read-token:
    content: *read-token

volumes:
  grafana:
  postgres:
  prometheus:
  spool:
