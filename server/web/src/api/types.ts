/** The parts of the API's answers that the page reads. `/openapi.json` describes every field. */
export interface Routes {
  services: { services: Service[]; omitted_rows: number };
  instances: { instances: Instance[]; next_cursor: string | null };
  allocations: Allocations;
  "allocations/diff": Diff;
  "gc/pauses": Summary<DurationRow>;
  "gc/cycles": Summary<DurationRow>;
  "gc/phases": Summary<DurationRow>;
  "gc/stalls": Summary<DurationRow>;
  "gc/mmu": Answer & { rows: MmuRow[] };
  safepoints: Summary<DurationRow>;
  trims: Summary<DurationRow>;
  locks: Summary<DurationRow>;
  counters: Answer & { counters: Counter[]; omitted_rows: number };
  series: TimeSeries;
  events: { events: Event[]; next_cursor: string | null; warnings: Warning[] };
  flamegraph: FlameAnswer;
  findings: { findings: Finding[]; observed_ns: number; warnings: Warning[] };
}

export interface Warning {
  code: string;
  message: string;
}

interface Answer {
  from: string | null;
  to: string | null;
  resolution_ms: number;
  warnings: Warning[];
}

export interface Summary<Row> extends Answer {
  observed_ns: number;
  total: Row;
  rows: Row[];
  omitted_rows: number;
}

export interface Service {
  name: string;
  instances: number;
  first_seen: string;
  last_seen: string;
  lost_batches: number;
  dropped_events: number;
}

export interface Instance {
  id: string;
  service: string;
  source: "live" | "recording";
  labels: Record<string, string>;
  started: string;
  first_seen: string;
  last_seen: string;
  ended: string | null;
  end_reason: string | null;
  lost_batches: number;
  dropped_events: number;
  dropped_bytes: number;
}

export type Measure = "objects" | "bytes";

export interface Amount {
  estimate: number;
  low: number;
  high: number;
  per_second: number | null;
  fleet_per_second: number | null;
}

export interface AllocationRow {
  key: string;
  samples: number;
  exact_objects: number | null;
  exact_bytes: number | null;
  objects: Amount | null;
  bytes: Amount;
  sized_share: number;
  warnings: string[];
}

export interface Allocations extends Summary<AllocationRow> {
  duty_cycle: number | null;
  estimators: string[];
}

export interface DiffRow {
  key: string;
  verdict: "more" | "fewer" | "inconclusive";
  /** Null stands for infinity. */
  ratio: { estimate: number | null; low: number | null; high: number | null };
  base: number;
  current: number;
  base_samples: number;
  samples: number;
}

export type Comparison = "share" | "rate" | "total";

export interface Diff extends Answer {
  metric: Measure;
  compare: Comparison;
  base: { from: string | null; to: string | null };
  smallest_rise: number | null;
  total: DiffRow;
  rows: DiffRow[];
  omitted_rows: number;
}

export interface DurationRow {
  key: string;
  count: number;
  sum_ns: number;
  max_ns: number;
  p50_ns: number;
  p99_ns: number;
  per_second: number | null;
  time_share: number | null;
  released_bytes?: number;
  max_time_to_safepoint_ns?: number;
}

export interface MmuRow {
  window_ns: number;
  utilisation: number;
  service: string;
  instance: string;
  start: string;
}

export interface Counter {
  name: string;
  kind: "gauge" | "counter";
  attributes: Record<string, string>;
  last: number | null;
  min: number | null;
  max: number | null;
  increase: number | null;
  per_second: number | null;
}

export interface Point {
  time: string;
  observed_ns: number;
  value: number | null;
  /** Null in a gap. Which fields it has depends on the metric. */
  detail: Partial<DurationRow & AllocationRow & Counter> | null;
  histogram?: { max_ns: number; count: number }[];
}

export interface TimeSeries extends Answer {
  metric: string;
  series: { key: string; attributes: Record<string, string>; points: Point[] }[];
  omitted_series: number;
}

export interface Event {
  kind: string;
  time: string;
  duration_ns: number;
  name: string;
  service: string;
  instance: string;
  cause?: string;
  thread?: string;
  cycle_id?: number;
  time_to_safepoint_ns?: number;
  before_bytes?: number;
  after_bytes?: number;
  owner?: string;
  count?: number;
  sum_ns?: number;
  site?: string;
  stack?: string[];
  lost_batches?: number;
  dropped_events?: number;
  dropped_bytes?: number;
}

export interface FlameNode {
  name: string;
  depth: number;
  total: number;
  self: number;
}

export interface FlameAnswer extends Answer {
  metric: Measure | "lock_wait";
  observed_ns: number;
  total: number;
  nodes: FlameNode[];
  omitted_nodes: number;
}

export interface Finding {
  code: string;
  severity: "info" | "warning" | "critical";
  title: string;
  evidence: Record<string, number>;
  advice: string;
  service: string;
  instance: string | null;
  instances: number;
  link: string;
}

export interface Imported {
  service: string;
  chunks: number;
  stored_batches: number;
  duplicate_batches: number;
  from: string | null;
  to: string | null;
  found: Record<string, number>;
  not_recorded: string[];
  unused: Record<string, number>;
}
