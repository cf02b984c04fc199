-- Times are Unix nanoseconds. Every id but service_id is a 64-bit hash of what it names.

CREATE TABLE services (
    service_id INTEGER PRIMARY KEY AUTOINCREMENT,
    name       TEXT NOT NULL UNIQUE
) STRICT;

-- One process lifetime.
CREATE TABLE instances (
    service_id     INTEGER NOT NULL,
    instance_id    INTEGER NOT NULL,
    name           TEXT NOT NULL,
    source         TEXT NOT NULL, -- live or recording
    labels         TEXT NOT NULL, -- a JSON object
    started_ns     INTEGER NOT NULL,
    first_seen_ns  INTEGER NOT NULL,
    last_seen_ns   INTEGER NOT NULL,
    ended_ns       INTEGER,
    end_reason     TEXT,
    lost_batches   INTEGER NOT NULL,
    dropped_events INTEGER NOT NULL,
    dropped_bytes  INTEGER NOT NULL,
    PRIMARY KEY (service_id, instance_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX instances_by_last_seen ON instances (service_id, last_seen_ns, instance_id);

-- The batches that have arrived from each run or chunk, so that a repeat is ignored.
CREATE TABLE receipts (
    service_id INTEGER NOT NULL,
    origin     TEXT NOT NULL,
    sequences  TEXT NOT NULL, -- JSON: inclusive ranges, such as [[0,17],[20,20]]
    arrived_ns INTEGER NOT NULL,
    PRIMARY KEY (service_id, origin)
) STRICT, WITHOUT ROWID;

-- The time that was observed. Rates divide by it.
CREATE TABLE spans (
    service_id           INTEGER NOT NULL,
    instance_id          INTEGER NOT NULL,
    start_ns             INTEGER NOT NULL,
    end_ns               INTEGER NOT NULL,
    duty_cycle           REAL NOT NULL,
    exact_counts         INTEGER NOT NULL,
    pauses_from_cycles   INTEGER NOT NULL,
    monitor_threshold_ns INTEGER,
    park_threshold_ns    INTEGER
) STRICT;
CREATE INDEX spans_by_end ON spans (service_id, instance_id, end_ns);

-- Data that is known to be missing.
CREATE TABLE losses (
    service_id  INTEGER NOT NULL,
    instance_id INTEGER NOT NULL,
    start_ns    INTEGER NOT NULL,
    end_ns      INTEGER NOT NULL,
    loss_id     INTEGER NOT NULL,
    reason      TEXT NOT NULL,
    batches     INTEGER NOT NULL,
    events      INTEGER NOT NULL,
    bytes       INTEGER NOT NULL,
    PRIMARY KEY (service_id, instance_id, end_ns, loss_id)
) STRICT;

CREATE TABLE events (
    service_id           INTEGER NOT NULL,
    instance_id          INTEGER NOT NULL,
    kind                 TEXT NOT NULL, -- pause, safepoint, cycle, phase, stall, trim or attach
    start_ns             INTEGER NOT NULL,
    event_id             INTEGER NOT NULL,
    duration_ns          INTEGER NOT NULL,
    name                 TEXT NOT NULL,
    cause                TEXT,
    thread               TEXT,
    cycle_id             INTEGER,
    time_to_safepoint_ns INTEGER,
    before_bytes         INTEGER,
    after_bytes          INTEGER,
    PRIMARY KEY (service_id, instance_id, kind, start_ns, event_id)
) STRICT, WITHOUT ROWID;

-- The gauges and counters of each instance, and their values.
CREATE TABLE series (
    service_id  INTEGER NOT NULL,
    instance_id INTEGER NOT NULL,
    series_id   INTEGER NOT NULL,
    name        TEXT NOT NULL,
    kind        TEXT NOT NULL, -- gauge or counter
    attributes  TEXT NOT NULL, -- a JSON object
    PRIMARY KEY (service_id, instance_id, series_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE readings (
    service_id INTEGER NOT NULL,
    series_id  INTEGER NOT NULL,
    time_ns    INTEGER NOT NULL,
    value      REAL NOT NULL,
    PRIMARY KEY (service_id, series_id, time_ns)
) STRICT, WITHOUT ROWID;

-- Allocation records and lock waits, as compressed columns, from start_ns for resolution_ms.
CREATE TABLE blocks (
    service_id    INTEGER NOT NULL,
    instance_id   INTEGER NOT NULL,
    kind          TEXT NOT NULL, -- allocations or locks
    resolution_ms INTEGER NOT NULL,
    start_ns      INTEGER NOT NULL,
    block_id      INTEGER NOT NULL,
    data          BLOB NOT NULL,
    PRIMARY KEY (service_id, instance_id, kind, resolution_ms, start_ns, block_id)
) STRICT;

-- What blocks refer to.
CREATE TABLE names (
    service_id INTEGER NOT NULL,
    name_id    INTEGER NOT NULL,
    name       TEXT NOT NULL,
    PRIMARY KEY (service_id, name_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE stacks (
    service_id INTEGER NOT NULL,
    stack_id   INTEGER NOT NULL,
    frames     BLOB NOT NULL,
    PRIMARY KEY (service_id, stack_id)
) STRICT;
