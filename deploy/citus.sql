-- Distributes heapgauge's tables over a Citus cluster, by service.
-- Start a server once so that the tables exist, stop it, then run this on the coordinator:
--
--     psql --set ON_ERROR_STOP=1 --file deploy/citus.sql "$HEAPGAUGE_DATABASE"
--
-- It has been run on Citus 13.2.2 with schema 0001 only. A test checks it, and Citus's rules,
-- against the present schema.

CREATE EXTENSION IF NOT EXISTS citus;

-- Every node gets a copy of the list of services, the servers' last known time, and Grafana's settings.
SELECT create_reference_table('services');
SELECT create_reference_table('clock');
SELECT create_reference_table('settings');

-- All of a service's rows go to one node, so a batch's transaction stays on it.
SELECT create_distributed_table('epochs', 'service_id');
SELECT create_distributed_table('instances', 'service_id', colocate_with => 'epochs');
SELECT create_distributed_table('hours', 'service_id', colocate_with => 'epochs');
SELECT create_distributed_table('receipts', 'service_id', colocate_with => 'epochs');
SELECT create_distributed_table('spans', 'service_id', colocate_with => 'epochs');
SELECT create_distributed_table('losses', 'service_id', colocate_with => 'epochs');
SELECT create_distributed_table('events', 'service_id', colocate_with => 'epochs');
SELECT create_distributed_table('series', 'service_id', colocate_with => 'epochs');
SELECT create_distributed_table('readings', 'service_id', colocate_with => 'epochs');
SELECT create_distributed_table('blocks', 'service_id', colocate_with => 'epochs');
SELECT create_distributed_table('names', 'service_id', colocate_with => 'epochs');
SELECT create_distributed_table('stacks', 'service_id', colocate_with => 'epochs');
SELECT create_distributed_table('totals', 'service_id', colocate_with => 'epochs');
