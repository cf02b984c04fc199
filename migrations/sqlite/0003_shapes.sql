-- Timed events and readings are now kept in blocks too, and their tables hold only the raw
-- retention. SQL cannot write a block, so the server converts each hour of format 1 as it starts.
ALTER TABLE hours ADD COLUMN format INTEGER NOT NULL DEFAULT 1;
CREATE INDEX hours_to_convert ON hours (service_id) WHERE format = 1;

-- The times of each series' first and last readings, and its last value.
ALTER TABLE series ADD COLUMN first_ns INTEGER NOT NULL DEFAULT 9223372036854775807;
ALTER TABLE series ADD COLUMN last_ns INTEGER NOT NULL DEFAULT -1;
ALTER TABLE series ADD COLUMN last_value REAL NOT NULL DEFAULT 0;

ALTER TABLE spans ADD COLUMN also_recorded INTEGER NOT NULL DEFAULT 0; -- bits, as in batch.proto
