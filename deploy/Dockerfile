# Both binaries, on glibc: the trimmer needs it. Build from the repository's root:
#   docker build --file deploy/Dockerfile --tag heapgauge:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package heapgauge --package heapgauge-agent

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 heapgauge \
    && useradd --uid 10001 --gid 10001 --create-home --home-dir /var/lib/heapgauge heapgauge
COPY --from=build /source/target/release/heapgauge /source/target/release/heapgauge-agent /usr/local/bin/
USER 10001
# The SQLite file and the spool go here by default.
WORKDIR /var/lib/heapgauge
EXPOSE 4780
CMD ["heapgauge", "serve"]
