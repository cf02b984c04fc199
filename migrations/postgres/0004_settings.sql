-- What Grafana's Profiles Drilldown saves on its settings page.
CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
