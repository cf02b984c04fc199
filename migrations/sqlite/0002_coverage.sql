-- What a span did not record. The defaults say that everything was recorded.
ALTER TABLE spans ADD COLUMN unrecorded INTEGER NOT NULL DEFAULT 0; -- bits, as in batch.proto
ALTER TABLE spans ADD COLUMN obstacle INTEGER; -- why nothing was recorded, as in batch.proto
ALTER TABLE spans ADD COLUMN virtual_threads INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spans ADD COLUMN waits_sampled INTEGER NOT NULL DEFAULT 0;

-- A JSON object with the length of the instance's longest event of each kind. A query looks that
-- far back for events that reach into its range.
ALTER TABLE instances ADD COLUMN longest TEXT NOT NULL DEFAULT '{}';

-- For a chunk of a recording, a JSON object with the hours that hold its data.
ALTER TABLE receipts ADD COLUMN hours TEXT NOT NULL DEFAULT '{}';

-- One row, with which a server that starts can tell whether its clock has jumped.
CREATE TABLE clock (
    id         INTEGER NOT NULL PRIMARY KEY,
    trusted_ns INTEGER NOT NULL, -- the last time that a running server believed; 0 if there is none
    doubted_ns INTEGER NOT NULL  -- for how long its clock had then been far from that
) STRICT;
INSERT INTO clock SELECT 1, coalesce(max(arrived_ns), 0), 0 FROM hours;
