-- Times are Unix nanoseconds. Every id but service_id and block_id is a 64-bit hash of what it names.
-- Every key begins with service_id, so that the tables can be distributed by it.
-- Every other index is partial, even where its condition always holds, so that only the queries that
-- state the condition can use it. To the planner, any index suits a service that it thinks is empty.

CREATE TABLE services (
    service_id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE
);

-- Each service's epoch, which rises about eight times in a retention period. Rows that many hours
-- share carry the last epoch that used them, and go once every hour of that epoch has gone.
-- An epoch without a service marks a deletion that is under way.
CREATE TABLE epochs (
    service_id BIGINT NOT NULL PRIMARY KEY,
    epoch      BIGINT NOT NULL,
    began_ns   BIGINT NOT NULL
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
    batches        BIGINT NOT NULL DEFAULT 0, -- how many were stored; it numbers their blocks
    no_slices_ns   BIGINT NOT NULL DEFAULT 0, -- the end of the last hour whose slices have expired
    no_minutes_ns  BIGINT NOT NULL DEFAULT 0, -- the same for minute roll-ups
    PRIMARY KEY (service_id, instance_id)
);
CREATE INDEX instances_by_last_seen ON instances (service_id, last_seen_ns, instance_id)
    WHERE batches >= 0;

-- One hour of one instance's events: the unit of roll-ups and of retention.
CREATE TABLE hours (
    service_id       BIGINT NOT NULL,
    instance_id      BIGINT NOT NULL,
    hour_ns          BIGINT NOT NULL,
    epoch            BIGINT NOT NULL, -- when its first data arrived
    created_ns       BIGINT NOT NULL, -- the same, by the server's clock
    arrived_ns       BIGINT NOT NULL, -- when its last data arrived
    waiting_since_ns BIGINT,          -- null once all of it is rolled up
    last_block       BIGINT NOT NULL,
    in_minutes       BIGINT NOT NULL DEFAULT 0, -- slices up to this block_id are in minute blocks
    in_hours         BIGINT NOT NULL DEFAULT 0, -- minutes up to this block_id are in hour blocks
    finest_ms        BIGINT NOT NULL DEFAULT 5000, -- finer blocks have expired
    PRIMARY KEY (service_id, instance_id, hour_ns)
);
CREATE INDEX hours_to_roll_up ON hours (service_id, waiting_since_ns)
    WHERE waiting_since_ns IS NOT NULL;
CREATE INDEX hours_to_expire ON hours (service_id, finest_ms, arrived_ns) WHERE epoch >= 0;

-- The batches that have arrived from each run or chunk, so that a repeat is ignored.
CREATE TABLE receipts (
    service_id BIGINT NOT NULL,
    origin     TEXT NOT NULL,
    sequences  TEXT NOT NULL, -- JSON: inclusive ranges, such as [[0,17],[20,20]]
    epoch      BIGINT NOT NULL,
    PRIMARY KEY (service_id, origin)
);

-- The time that was observed, cut at each hour. Rates divide by it.
CREATE TABLE spans (
    service_id           BIGINT NOT NULL,
    instance_id          BIGINT NOT NULL,
    start_ns             BIGINT NOT NULL,
    end_ns               BIGINT NOT NULL,
    span_id              BIGINT NOT NULL,
    duty_cycle           DOUBLE PRECISION NOT NULL,
    exact_counts         BOOLEAN NOT NULL,
    pauses_from_cycles   BOOLEAN NOT NULL,
    monitor_threshold_ns BIGINT,
    park_threshold_ns    BIGINT,
    clock_skew_s         BIGINT NOT NULL, -- how far the agent's clock was ahead, if far
    PRIMARY KEY (service_id, instance_id, end_ns, span_id)
);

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
    kind          TEXT NOT NULL, -- allocations or locks; in roll-ups also threads and totals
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
    epoch      BIGINT NOT NULL,
    PRIMARY KEY (service_id, name_id)
);

CREATE TABLE stacks (
    service_id BIGINT NOT NULL,
    stack_id   BIGINT NOT NULL,
    frames     BYTEA NOT NULL,
    epoch      BIGINT NOT NULL,
    PRIMARY KEY (service_id, stack_id)
);

-- The running totals behind /metrics, for each live instance and, as instance 0, for its service.
CREATE TABLE totals (
    service_id  BIGINT NOT NULL,
    instance_id BIGINT NOT NULL,
    totals      TEXT NOT NULL, -- a JSON object
    PRIMARY KEY (service_id, instance_id)
);
