-- The running totals behind /metrics, for each live instance and, as instance 0, for its service.
CREATE TABLE totals (
    service_id  INTEGER NOT NULL,
    instance_id INTEGER NOT NULL,
    totals      TEXT NOT NULL, -- a JSON object
    PRIMARY KEY (service_id, instance_id)
) STRICT;
