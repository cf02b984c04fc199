# Postgres, the server and a simulated agent. After `docker compose up --build`, the API is at
# http://127.0.0.1:4780. Nothing else is published.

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
      HEAPGAUGE_NO_AUTH: "true"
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
      HEAPGAUGE_SERVICE: shop
      HEAPGAUGE_SCENARIO: mixed
    # Longer than the agent's 30 s flush.
    stop_grace_period: 35s
    volumes:
      - spool:/var/lib/heapgauge
    depends_on:
      - server

volumes:
  postgres:
  spool:
