/** The page's names for the parts of the API's answers. */
import type * as answers from "./answers";

export type {
  Allocations,
  Amount,
  Change,
  Compare as Comparison,
  CounterRow as Counter,
  Diff,
  DiffRow,
  EventItem as Event,
  Finding,
  FlameGraph as FlameAnswer,
  InstanceItem as Instance,
  Live,
  Mainly,
  MmuRow,
  Node as FlameNode,
  ServiceItem as Service,
  Suspect,
  Uploaded as Imported,
  Warning,
} from "./answers";

/** What allocations are counted in. */
export type Measure = Exclude<answers.DiffMetric, "cpu">;

export type AllocationRow = answers.Allocations["total"];
export type CpuRow = answers.Summary_CpuRow["total"];
export type LiveRow = answers.Live["total"];
export type DurationRow = answers.Summary_DurationRow["total"];

export type Summary<Row> = Omit<answers.Summary_DurationRow, "total" | "rows"> & {
  total: Row;
  rows: Row[];
};

/** Which fields a point's detail has depends on the metric, which the page knows from having asked. */
export type Point = Omit<answers.Point, "detail"> & {
  detail: Partial<answers.Allocated & answers.CpuTime & answers.Durations & answers.Values> | null;
};

export type TimeSeries = Omit<answers.TimeSeries, "series"> & {
  series: (Omit<answers.Series, "points"> & { points: Point[] })[];
};

export type Routes = Omit<answers.Routes, "series"> & { series: TimeSeries };
