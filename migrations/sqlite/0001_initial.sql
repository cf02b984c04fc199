-- Times are Unix nanoseconds. Every id but service_id and block_id is a 64-bit hash of what it names.

CREATE TABLE services (
    service_id INTEGER PRIMARY KEY AUTOINCREMENT,
    name       TEXT NOT NULL UNIQUE
) STRICT;

-- Each service's epoch, which rises about eight times in a retention period. Rows that many hours
-- share carry the last epoch that used them, and go once every hour of that epoch has gone.
-- An epoch without a service marks a deletion that is under way.
CREATE TABLE epochs (
    service_id INTEGER NOT NULL PRIMARY KEY,
    epoch      INTEGER NOT NULL,
    began_ns   INTEGER NOT NULL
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
    batches        INTEGER NOT NULL DEFAULT 0, -- how many were stored; it numbers their blocks
    no_slices_ns   INTEGER NOT NULL DEFAULT 0, -- the end of the last hour whose slices have expired
    no_minutes_ns  INTEGER NOT NULL DEFAULT 0, -- the same for minute roll-ups
    PRIMARY KEY (service_id, instance_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX instances_by_last_seen ON instances (service_id, last_seen_ns, instance_id);

-- One hour of one instance's events: the unit of roll-ups and of retention.
CREATE TABLE hours (
    service_id       INTEGER NOT NULL,
    instance_id      INTEGER NOT NULL,
    hour_ns          INTEGER NOT NULL,
    epoch            INTEGER NOT NULL, -- when its first data arrived
    created_ns       INTEGER NOT NULL, -- the same, by the server's clock
    arrived_ns       INTEGER NOT NULL, -- when its last data arrived
    waiting_since_ns INTEGER,          -- null once all of it is rolled up
    last_block       INTEGER NOT NULL,
    in_minutes       INTEGER NOT NULL DEFAULT 0, -- slices up to this block_id are in minute blocks
    in_hours         INTEGER NOT NULL DEFAULT 0, -- minutes up to this block_id are in hour blocks
    finest_ms        INTEGER NOT NULL DEFAULT 5000, -- finer blocks have expired
    PRIMARY KEY (service_id, instance_id, hour_ns)
) STRICT, WITHOUT ROWID;
CREATE INDEX hours_to_roll_up ON hours (service_id, waiting_since_ns)
    WHERE waiting_since_ns IS NOT NULL;
CREATE INDEX hours_to_expire ON hours (service_id, finest_ms, arrived_ns);

-- The batches that have arrived from each run or chunk, so that a repeat is ignored.
CREATE TABLE receipts (
    service_id INTEGER NOT NULL,
    origin     TEXT NOT NULL,
    sequences  TEXT NOT NULL, -- JSON: inclusive ranges, such as [[0,17],[20,20]]
    epoch      INTEGER NOT NULL,
    PRIMARY KEY (service_id, origin)
) STRICT, WITHOUT ROWID;

-- The time that was observed, cut at each hour. Rates divide by it.
CREATE TABLE spans (
    service_id           INTEGER NOT NULL,
    instance_id          INTEGER NOT NULL,
    start_ns             INTEGER NOT NULL,
    end_ns               INTEGER NOT NULL,
    span_id              INTEGER NOT NULL,
    duty_cycle           REAL NOT NULL,
    exact_counts         INTEGER NOT NULL,
    pauses_from_cycles   INTEGER NOT NULL,
    monitor_threshold_ns INTEGER,
    park_threshold_ns    INTEGER,
    clock_skew_s         INTEGER NOT NULL, -- how far the agent's clock was ahead, if far
    PRIMARY KEY (service_id, instance_id, end_ns, span_id)
) STRICT, WITHOUT ROWID;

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
    kind          TEXT NOT NULL, -- allocations or locks; in roll-ups also threads and totals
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
    epoch      INTEGER NOT NULL,
    PRIMARY KEY (service_id, name_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE stacks (
    service_id INTEGER NOT NULL,
    stack_id   INTEGER NOT NULL,
    frames     BLOB NOT NULL,
    epoch      INTEGER NOT NULL,
    PRIMARY KEY (service_id, stack_id)
) STRICT;

-- The running totals behind /metrics, for each live instance and, as instance 0, for its service.
CREATE TABLE totals (
    service_id  INTEGER NOT NULL,
    instance_id INTEGER NOT NULL,
    totals      TEXT NOT NULL, -- a JSON object
    PRIMARY KEY (service_id, instance_id)
) STRICT;
