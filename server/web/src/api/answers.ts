// Made by `npm run types` from the server's Rust types. Do not edit.

/**
 * Allocations, most objects first; most bytes first where sizes are unknown.
 */
export type Allocations = Summary_AllocationRow & {
  /**
   * The share of the observed time in which allocations were sampled.
   */
  duty_cycle: number | null;
  /**
   * The methods that made the estimates.
   */
  estimators: string[];
};
/**
 * A total and its rows, largest first.
 */
export type Summary_AllocationRow = Window & {
  /**
   * The time observed, added up over the instances.
   */
  observed_ns: number;
  /**
   * How many rows `limit` left out.
   */
  omitted_rows: number;
  rows: (Allocated & {
    key: string;
    mainly?: Mainly;
  })[];
  total: Allocated & {
    key: string;
    mainly?: Mainly;
  };
  warnings: Warning[];
};
/**
 * A time in RFC 3339, in UTC.
 */
export type Time = string;
export type WarningCode =
  | "few_samples"
  | "aliasing"
  | "large_objects"
  | "sizes_unknown"
  | "threshold"
  | "truncated_stacks"
  | "pauses_from_cycles"
  | "data_loss"
  | "few_slices"
  | "clock_skew"
  | "not_recorded"
  | "virtual_threads"
  | "biased_sampler"
  | "sampled_waits"
  | "summed_waits"
  | "detail_expired"
  | "over_budget"
  | "no_full_view"
  | "java_only";
export type Diff = Window & {
  base: Window;
  compare: Compare;
  metric: DiffMetric;
  /**
   * How many rows `limit` left out.
   */
  omitted_rows: number;
  /**
   * Those with a verdict first, and within that the largest difference first.
   */
  rows: DiffRow[];
  /**
   * The smallest rise of the total that data this noisy could show: 0.1 is 10%. Null if they
   * could show none, and under `share`, whose total never changes.
   */
  smallest_rise: number | null;
  total: DiffRow;
  warnings: Warning[];
};
/**
 * `share` of all allocation ignores a change in load. `rate` is per second for one instance.
 * `total` suits two runs of the same work.
 */
export type Compare = "share" | "rate" | "total";
/**
 * `objects` and `bytes` are allocated, and `cpu` is nanoseconds.
 */
export type DiffMetric = "objects" | "bytes" | "cpu";
/**
 * `more` and `fewer` mean that the interval leaves out 1.
 */
export type Verdict = "more" | "fewer" | "inconclusive";
/**
 * Gauges and counters, by name.
 */
export type Counters = Window & {
  counters: CounterRow[];
  /**
   * How many rows `limit` left out.
   */
  omitted_rows: number;
  warnings: Warning[];
};
export type CounterRow = SeriesKey & Values;
/**
 * A total and its rows, largest first.
 */
export type Summary_CpuRow = Window & {
  /**
   * The time observed, added up over the instances.
   */
  observed_ns: number;
  /**
   * How many rows `limit` left out.
   */
  omitted_rows: number;
  rows: (CpuTime & {
    key: string;
    mainly?: Mainly;
  })[];
  total: CpuTime & {
    key: string;
    mainly?: Mainly;
  };
  warnings: Warning[];
};
export type Events = Window & {
  events: EventItem[];
  /**
   * Pass this as `cursor` for the next page. Null on the last.
   */
  next_cursor: string | null;
  /**
   * Only `not_recorded` and `virtual_threads`, which say why events may be missing.
   */
  warnings: Warning[];
};
/**
 * One event. What does not apply to its kind, or was not recorded, is left out.
 */
export type EventItem = Details & {
  duration_ns: number;
  instance: string;
  kind: string;
  /**
   * The pause, operation, collector or phase; the class of a lock; or where data was lost.
   */
  name: string;
  service: string;
  time: Time;
};
export type Findings = Window & {
  /**
   * Worst first. A service has at most one of each code.
   */
  findings: Finding[];
  /**
   * The time observed, added up over the instances.
   */
  observed_ns: number;
  /**
   * How many findings `limit` left out.
   */
  omitted_rows: number;
  /**
   * What the rules could not look at: `not_recorded` and `virtual_threads`.
   */
  warnings: Warning[];
};
export type Code =
  | "deadlock"
  | "heap_leak"
  | "heap_exhausted"
  | "memory_limit"
  | "unresponsive"
  | "explicit_gc"
  | "humongous_allocations"
  | "premature_promotion"
  | "allocation_stalls"
  | "long_pauses"
  | "gc_overhead"
  | "cpu_throttled"
  | "pool_exhausted"
  | "pinned_threads"
  | "lock_contention"
  | "heap_growth"
  | "native_growth"
  | "native_retention"
  | "reservation_churn"
  | "allocation_hotspot"
  | "untrusted_data";
export type Severity = "info" | "warning" | "critical";
export type FlameGraph = Window & {
  metric: FlameMetric;
  /**
   * Depth first from the root, with siblings in order of name.
   */
  nodes: Node[];
  /**
   * The time observed, added up over the instances.
   */
  observed_ns: number;
  /**
   * How many nodes `limit` merged into nodes named `other`.
   */
  omitted_nodes: number;
  total: number;
  warnings: Warning[];
};
/**
 * What the width of a frame stands for: estimated objects or bytes, or nanoseconds.
 */
export type FlameMetric =
  | "objects"
  | "bytes"
  | "live_objects"
  | "live_bytes"
  | "native_blocks"
  | "native_bytes"
  | "cpu_samples"
  | "cpu"
  | "lock_wait"
  | "lock_cancellations";
/**
 * A total and its rows, largest first.
 */
export type Summary_DurationRow = Window & {
  /**
   * The time observed, added up over the instances.
   */
  observed_ns: number;
  /**
   * How many rows `limit` left out.
   */
  omitted_rows: number;
  rows: (Durations & {
    key: string;
    mainly?: Mainly;
  })[];
  total: Durations & {
    key: string;
    mainly?: Mainly;
  };
  warnings: Warning[];
};
export type Mmu = Window & {
  /**
   * How many rows `limit` left out.
   */
  omitted_rows: number;
  /**
   * Shortest window first. A window longer than any instance's pauses were recorded for is left out.
   */
  rows: MmuRow[];
  warnings: Warning[];
};
/**
 * What was held at the latest full view in the range, most bytes first.
 */
export type Live = Summary_LiveRow & {
  as_of: Time | null;
  /**
   * The methods that made the estimates.
   */
  estimators: string[];
  /**
   * How many instances had a view.
   */
  instances: number;
  since: Time | null;
  /**
   * The origins of the old objects that the JVM itself picked out, the likeliest leak first.
   */
  suspects: Suspect[];
  suspects_as_of: Time | null;
};
/**
 * A total and its rows, largest first.
 */
export type Summary_LiveRow = Window & {
  /**
   * The time observed, added up over the instances.
   */
  observed_ns: number;
  /**
   * How many rows `limit` left out.
   */
  omitted_rows: number;
  rows: (AllocationRow & {
    age: Ages | null;
    change: Change | null;
  })[];
  total: AllocationRow & {
    age: Ages | null;
    change: Change | null;
  };
  warnings: Warning[];
};
export type AllocationRow = Allocated & {
  key: string;
  mainly?: Mainly;
};
/**
 * Time series. `resolution_ms` is their step.
 */
export type TimeSeries = Window & {
  metric: string;
  /**
   * How many series `limit` left out.
   */
  omitted_series: number;
  /**
   * By key.
   */
  series: Series[];
  unit: Unit;
  warnings: Warning[];
};
export type Point = Figures & {
  observed_ns: number;
  time: Time;
};
export type Detail = Allocated | CpuTime | Durations | Values;
export type Unit = "per_second" | "time_share" | "mean";

/**
 * The answer of each route.
 */
export interface Routes {
  allocations: Allocations;
  "allocations/diff": Diff;
  counters: Counters;
  cpu: Summary_CpuRow;
  events: Events;
  findings: Findings;
  flamegraph: FlameGraph;
  "gc/cycles": Summary_DurationRow;
  "gc/mmu": Mmu;
  "gc/pauses": Summary_DurationRow;
  "gc/phases": Summary_DurationRow;
  "gc/stalls": Summary_DurationRow;
  instances: Instances;
  live: Live;
  locks: Summary_DurationRow;
  recordings: Uploaded;
  safepoints: Summary_DurationRow;
  series: TimeSeries;
  services: Services;
  trims: Summary_DurationRow;
}
/**
 * The range that was really used.
 */
export interface Window {
  from: Time | null;
  /**
   * The range is widened to multiples of this. 0 means that it was used as given.
   */
  resolution_ms: number;
  to: Time | null;
}
/**
 * What was allocated.
 */
export interface Allocated {
  bytes: Amount;
  /**
   * The true size of those objects.
   */
  exact_bytes: number | null;
  /**
   * The true count, where the source knows it.
   */
  exact_objects: number | null;
  objects: Amount | null;
  /**
   * Every event of the kind used, whatever its weight.
   */
  samples: number;
  /**
   * The share of the bytes whose objects are counted in `objects`.
   */
  sized_share: number;
  /**
   * The doubts about these figures alone.
   */
  warnings: WarningCode[];
}
/**
 * An estimate with its 95% interval.
 */
export interface Amount {
  estimate: number;
  /**
   * For all instances together.
   */
  fleet_per_second: number | null;
  high: number;
  low: number;
  /**
   * For one instance, over the time observed. Null if no time was observed.
   */
  per_second: number | null;
}
/**
 * What most of an origin's row is made of.
 */
export interface Mainly {
  /**
   * Its heaviest class of object, or of lock.
   */
  class: string | null;
  /**
   * Its heaviest line, as `package.Class.method:line`.
   */
  line: string | null;
  /**
   * Its heaviest site.
   */
  site: string | null;
  /**
   * The method that this line calls. Null if the line does the work itself.
   */
  through: string | null;
}
/**
 * A reason to read an answer with care.
 */
export interface Warning {
  code: WarningCode;
  message: string;
}
export interface DiffRow {
  /**
   * The share, rate or total of the base.
   */
  base: number;
  base_samples: number;
  current: number;
  key: string;
  mainly?: Mainly;
  ratio: Ratio;
  samples: number;
  verdict: Verdict;
}
/**
 * `current / base`. The total's interval is 95%. Those of the rows all hold together with 99%
 * confidence.
 */
export interface Ratio {
  /**
   * Null where the base is 0, or a side was not observed.
   */
  estimate: number | null;
  /**
   * Null where there is no upper bound.
   */
  high: number | null;
  low: number;
}
/**
 * Tells one gauge or counter from the others.
 */
export interface SeriesKey {
  attributes: {
    [k: string]: string;
  };
  /**
   * The group of instances, under `group_by`.
   */
  group: string | null;
  /**
   * `gauge` or `counter`.
   */
  kind: string;
  name: string;
}
/**
 * What the readings of a gauge or counter come to.
 */
export interface Values {
  /**
   * The first value in the range of each instance that was there at its end, as their mean. This
   * and the next four are null if there was none.
   */
  first: number | null;
  /**
   * How much a counter rose, added up over the instances. Null for a gauge.
   */
  increase: number | null;
  /**
   * The same for their last values.
   */
  last: number | null;
  max: number | null;
  /**
   * The mean of the instances' means, each for as long as it was there.
   */
  mean: number | null;
  /**
   * Of any instance.
   */
  min: number | null;
  /**
   * That increase for one instance, over the time observed of those that have the counter.
   */
  per_second: number | null;
  /**
   * How many readings there were.
   */
  readings: number;
}
export interface CpuTime {
  cpu_ns: Amount;
  samples: number;
  /**
   * The doubts about these figures alone.
   */
  warnings: WarningCode[];
}
export interface Details {
  after_bytes?: number;
  /**
   * The heap in use before a cycle, or RSS plus swap before a trim.
   */
  before_bytes?: number;
  cause?: string;
  /**
   * Where like lock waits were summed, how many there were. This event is the longest of them.
   */
  count?: number;
  /**
   * The collection that it is part of.
   */
  cycle_id?: number;
  dropped_bytes?: number;
  dropped_events?: number;
  lost_batches?: number;
  /**
   * The thread that held or had reserved the lock.
   */
  owner?: string;
  /**
   * The code that waited for the lock.
   */
  site?: string;
  /**
   * The innermost 64 frames of the waiting thread, innermost first.
   */
  stack?: string[];
  /**
   * The time that they all took.
   */
  sum_ns?: number;
  thread?: string;
  time_to_safepoint_ns?: number;
}
export interface Finding {
  advice: string;
  code: Code;
  /**
   * Figures, with their units in their names.
   */
  evidence: {
    [k: string]: number;
  };
  /**
   * The code that held the lock that others waited for, in the same form.
   */
  holder: string | null;
  /**
   * The instance that the evidence is from: the worst. Null if it is from the whole service.
   */
  instance: string | null;
  /**
   * How many instances it applies to.
   */
  instances: number;
  /**
   * The path of the dashboard's view of it.
   */
  link: string;
  /**
   * The code that is to blame, or that waits, as `package.Class.method:line`.
   */
  origin: string | null;
  service: string;
  severity: Severity;
  title: string;
}
/**
 * A function on one call path.
 */
export interface Node {
  /**
   * 0 for the root. A node's parent is the nearest one before it that is one less deep.
   */
  depth: number;
  name: string;
  /**
   * Its own value.
   */
  self: number;
  /**
   * Whose code it is: `application`, `library` or `platform`.
   */
  tier: string;
  /**
   * Its own value and that of everything it calls.
   */
  total: number;
}
/**
 * How long some events took.
 */
export interface Durations {
  /**
   * The events that overlap the range.
   */
  count: number;
  /**
   * Like the percentiles, this is of whole events.
   */
  max_ns: number;
  /**
   * The longest that threads took to stop, where that was recorded.
   */
  max_time_to_safepoint_ns?: number;
  /**
   * The nearest-rank percentile, within 1%. Like the maximum, it is 0 if there are no events.
   */
  p50_ns: number;
  p90_ns: number;
  p99_ns: number;
  /**
   * Events that began, a second for one instance. Null if they were not recorded at all.
   */
  per_second: number | null;
  /**
   * What trims returned to the system, or cycles freed. A rise counts as nothing.
   */
  released_bytes?: number;
  /**
   * The time that they took within it.
   */
  sum_ns: number;
  /**
   * `sum_ns` over the time in which they were recorded. Waits of several threads can take it past 1.
   */
  time_share: number | null;
}
/**
 * The worst window of one length, on any instance.
 */
export interface MmuRow {
  instance: string;
  service: string;
  start: Time;
  /**
   * From 0, stopped throughout, to 1, never stopped.
   */
  utilisation: number;
  window_ns: number;
}
export interface Instances {
  /**
   * The latest to start comes first.
   */
  instances: InstanceItem[];
  /**
   * Pass this as `cursor` for the next page. Null on the last.
   */
  next_cursor: string | null;
}
/**
 * One lifetime of one process.
 */
export interface InstanceItem {
  /**
   * Bytes of events that were dropped, where the source counts those and not events.
   */
  dropped_bytes: number;
  /**
   * Events that were dropped, in those batches or before they reached the agent.
   */
  dropped_events: number;
  /**
   * `exited`, `oom_killed`, `detached` or `unknown`. Null if it is not known to have ended.
   */
  end_reason: string | null;
  ended: Time | null;
  first_seen: Time;
  id: string;
  labels: {
    [k: string]: string;
  };
  last_seen: Time;
  /**
   * Batches that the agent had to drop, or that were refused.
   */
  lost_batches: number;
  service: string;
  /**
   * `live` or `recording`.
   */
  source: string;
  started: Time;
}
/**
 * How old the bytes are. Ages are known to within a factor of two, and these are upper bounds.
 */
export interface Ages {
  median_ns: number;
  oldest_ns: number;
}
/**
 * A change in bytes, with its 95% interval. Of several instances, it is the sum.
 */
export interface Change {
  estimate: number;
  high: number;
  /**
   * In how many instances it rose as a leak does: through several views, and without levelling off.
   */
  leaking: number;
  low: number;
  per_second: number;
}
export interface Suspect {
  /**
   * The commonest class.
   */
  class: string;
  /**
   * The field that holds the most of them, if the recording has paths to the roots.
   */
  held_by: string | null;
  /**
   * The origin, as `package.Class.method`.
   */
  key: string;
  /**
   * Its line with the most objects.
   */
  line: string;
  /**
   * An age that none of them has passed.
   */
  oldest_ns: number;
  /**
   * How many of its objects the JVM listed. A larger count does not mean more bytes.
   */
  samples: number;
}
/**
 * What was stored of a recording.
 */
export interface Uploaded {
  /**
   * How many whole chunks of a recording, or parts of a GC log, were read.
   */
  chunks: number;
  /**
   * Batches that the service already had, from an earlier upload or import.
   */
  duplicate_batches: number;
  /**
   * The number of events of each kind that was being recorded, by its name in words.
   */
  found: {
    [k: string]: number;
  };
  from: Time | null;
  /**
   * The kinds that were not.
   */
  not_recorded: string[];
  /**
   * Sentences on what was assumed, such as a log's start time, and on what was left out.
   */
  notes: string[];
  service: string;
  stored_batches: number;
  to: Time | null;
  /**
   * How many lines of a GC log looked like a pause and could not be read.
   */
  unreadable_lines: number;
  /**
   * The number of events of each JFR type that is not read.
   */
  unused: {
    [k: string]: number;
  };
}
export interface Series {
  /**
   * The attributes of a gauge or counter.
   */
  attributes: {
    [k: string]: string;
  };
  /**
   * Of a gauge or counter, as in `/counters`: its first value in the range, whatever the step.
   */
  first?: number;
  /**
   * The group of instances under `group_by`, and otherwise `total`.
   */
  key: string;
  last?: number;
  /**
   * One for every step.
   */
  points: Point[];
}
export interface Figures {
  detail: Detail | null;
  /**
   * For durations: the step's events by powers of two.
   */
  histogram?: Bucket[];
  /**
   * The figure to draw, in the answer's `unit`. Null where it is unknown.
   */
  value: number | null;
}
/**
 * How many events took at most `max_ns`, and more than half of that.
 */
export interface Bucket {
  count: number;
  max_ns: number;
}
export interface Services {
  /**
   * How many services `limit` left out.
   */
  omitted_rows: number;
  /**
   * By name.
   */
  services: ServiceItem[];
}
/**
 * A service, over its matching instances.
 */
export interface ServiceItem {
  dropped_events: number;
  first_seen: Time;
  instances: number;
  last_seen: Time;
  lost_batches: number;
  name: string;
}
