-- Times are Unix nanoseconds. Every id but service_id is a 64-bit hash of what it names.
-- Every key begins with service_id, so that the tables can be distributed by it.

CREATE TABLE services (
    service_id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE
);

-- One process lifetime.
CREATE TABLE instances (
    service_id     BIGINT NOT NULL,
    instance_id    BIGINT NOT NULL,
    name           TEXT NOT NULL,
    source         TEXT NOT NULL, -- live or recording
    labels         TEXT NOT NULL, -- a JSON object
    started_ns     BIGINT NOT NULL,
    first_seen_ns  BIGINT NOT NULL,
    last_seen_ns   BIGINT NOT NULL,
    ended_ns       BIGINT,
    end_reason     TEXT,
    lost_batches   BIGINT NOT NULL,
    dropped_events BIGINT NOT NULL,
    dropped_bytes  BIGINT NOT NULL,
    PRIMARY KEY (service_id, instance_id)
);
CREATE INDEX instances_by_last_seen ON instances (service_id, last_seen_ns, instance_id);

-- The batches that have arrived from each run or chunk, so that a repeat is ignored.
CREATE TABLE receipts (
    service_id BIGINT NOT NULL,
    origin     TEXT NOT NULL,
    sequences  TEXT NOT NULL, -- JSON: inclusive ranges, such as [[0,17],[20,20]]
    arrived_ns BIGINT NOT NULL,
    PRIMARY KEY (service_id, origin)
);

-- The time that was observed. Rates divide by it.
CREATE TABLE spans (
    service_id           BIGINT NOT NULL,
    instance_id          BIGINT NOT NULL,
    start_ns             BIGINT NOT NULL,
    end_ns               BIGINT NOT NULL,
    duty_cycle           DOUBLE PRECISION NOT NULL,
    exact_counts         BOOLEAN NOT NULL,
    pauses_from_cycles   BOOLEAN NOT NULL,
    monitor_threshold_ns BIGINT,
    park_threshold_ns    BIGINT
);
CREATE INDEX spans_by_end ON spans (service_id, instance_id, end_ns);

-- Data that is known to be missing.
CREATE TABLE losses (
    service_id  BIGINT NOT NULL,
    instance_id BIGINT NOT NULL,
    start_ns    BIGINT NOT NULL,
    end_ns      BIGINT NOT NULL,
    loss_id     BIGINT NOT NULL,
    reason      TEXT NOT NULL,
    batches     BIGINT NOT NULL,
    events      BIGINT NOT NULL,
    bytes       BIGINT NOT NULL,
    PRIMARY KEY (service_id, instance_id, end_ns, loss_id)
);

CREATE TABLE events (
    service_id           BIGINT NOT NULL,
    instance_id          BIGINT NOT NULL,
    kind                 TEXT NOT NULL, -- pause, safepoint, cycle, phase, stall, trim or attach
    start_ns             BIGINT NOT NULL,
    event_id             BIGINT NOT NULL,
    duration_ns          BIGINT NOT NULL,
    name                 TEXT NOT NULL,
    cause                TEXT,
    thread               TEXT,
    cycle_id             BIGINT,
    time_to_safepoint_ns BIGINT,
    before_bytes         BIGINT,
    after_bytes          BIGINT,
    PRIMARY KEY (service_id, instance_id, kind, start_ns, event_id)
);

-- The gauges and counters of each instance, and their values.
CREATE TABLE series (
    service_id  BIGINT NOT NULL,
    instance_id BIGINT NOT NULL,
    series_id   BIGINT NOT NULL,
    name        TEXT NOT NULL,
    kind        TEXT NOT NULL, -- gauge or counter
    attributes  TEXT NOT NULL, -- a JSON object
    PRIMARY KEY (service_id, instance_id, series_id)
);

CREATE TABLE readings (
    service_id BIGINT NOT NULL,
    series_id  BIGINT NOT NULL,
    time_ns    BIGINT NOT NULL,
    value      DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (service_id, series_id, time_ns)
);

-- Allocation records and lock waits, as compressed columns, from start_ns for resolution_ms.
CREATE TABLE blocks (
    service_id    BIGINT NOT NULL,
    instance_id   BIGINT NOT NULL,
    kind          TEXT NOT NULL, -- allocations or locks
    resolution_ms BIGINT NOT NULL,
    start_ns      BIGINT NOT NULL,
    block_id      BIGINT NOT NULL,
    data          BYTEA NOT NULL,
    PRIMARY KEY (service_id, instance_id, kind, resolution_ms, start_ns, block_id)
);
-- Blocks are compressed already.
ALTER TABLE blocks ALTER COLUMN data SET STORAGE EXTERNAL;

-- What blocks refer to.
CREATE TABLE names (
    service_id BIGINT NOT NULL,
    name_id    BIGINT NOT NULL,
    name       TEXT NOT NULL,
    PRIMARY KEY (service_id, name_id)
);

CREATE TABLE stacks (
    service_id BIGINT NOT NULL,
    stack_id   BIGINT NOT NULL,
    frames     BYTEA NOT NULL,
    PRIMARY KEY (service_id, stack_id)
);
