// Where the evidence of each finding is. A finding's link names its code, as `finding=`.
import { param, type Changes } from "./url";

interface Evidence {
  /** The titles of the panels that go to the top of the view. */
  panels?: string[];
  /** The kinds of the events to list beside the finding. */
  events?: string;
  /** The tabs that show it best. */
  settings?: Changes;
}

const EVIDENCE: Record<string, Evidence> = {
  allocation_hotspot: { panels: ["Top allocators"] },
  humongous_allocations: { panels: ["Pause percentiles"] },
  untrusted_data: { panels: ["Allocated"] },
  allocation_stalls: { panels: ["Allocation stalls"], events: "stall" },
  long_pauses: { events: "pause,safepoint" },
  gc_overhead: { panels: ["GC pauses", "Pause percentiles"] },
  explicit_gc: { panels: ["Pause percentiles"], settings: { pauses_by: "origin_line" } },
  premature_promotion: {
    panels: ["Pause percentiles"],
    settings: { pauses_by: "name" },
  },
  heap_leak: { panels: ["Growth", "What is held"], settings: { sort: "growth" } },
  heap_exhausted: { panels: ["Managed heap"], events: "exhaustion" },
  heap_growth: { panels: ["Managed heap"] },
  memory_limit: { panels: ["Process"] },
  native_growth: { panels: ["Process"] },
  native_retention: { panels: ["Process"] },
  lock_contention: { panels: ["Costliest locks", "Lock holders"] },
  pool_exhausted: { panels: ["Pool waits"] },
  pinned_threads: { panels: ["Pinned virtual threads"] },
  reservation_churn: { panels: ["Reservation", "Cancelled reservations"] },
  deadlock: { panels: ["Deadlocks"] },
  cpu_throttled: { panels: ["CPU throttling"] },
  unresponsive: { panels: ["Every thread stopped", "Memory"], events: "unresponsive" },
};

export const evidenceOf = (code = ""): Evidence =>
  Object.hasOwn(EVIDENCE, code) ? EVIDENCE[code]! : {};

export const isEvidence = (title: string): boolean =>
  evidenceOf(param("finding")).panels?.includes(title) ?? false;

/** A setting of the address, or else the one that suits the finding that was followed. */
export function setting<T extends string>(name: string, options: readonly [T, ...T[]]): T {
  const wanted = param(name)?.toLowerCase() ?? evidenceOf(param("finding")).settings?.[name];
  return options.find((option) => option === wanted) ?? options[0];
}
