-- What a span did not record. The defaults say that everything was recorded.
ALTER TABLE spans ADD COLUMN unrecorded BIGINT NOT NULL DEFAULT 0; -- bits, as in batch.proto
ALTER TABLE spans ADD COLUMN obstacle BIGINT; -- why nothing was recorded, as in batch.proto
ALTER TABLE spans ADD COLUMN virtual_threads BOOLEAN NOT NULL DEFAULT false;
ALTER TABLE spans ADD COLUMN waits_sampled BOOLEAN NOT NULL DEFAULT false;

-- A JSON object with the length of the instance's longest event of each kind. A query looks that
-- far back for events that reach into its range.
ALTER TABLE instances ADD COLUMN longest TEXT NOT NULL DEFAULT '{}';

-- For a chunk of a recording, a JSON object with the hours that hold its data.
ALTER TABLE receipts ADD COLUMN hours TEXT NOT NULL DEFAULT '{}';

-- One row, with which a server that starts can tell whether its clock has jumped.
CREATE TABLE clock (
    id         BIGINT NOT NULL PRIMARY KEY,
    trusted_ns BIGINT NOT NULL, -- the last time that a running server believed; 0 if there is none
    doubted_ns BIGINT NOT NULL  -- for how long its clock had then been far from that
);
INSERT INTO clock SELECT 1, coalesce(max(arrived_ns), 0), 0 FROM hours;
