// Turns answers into what a time chart draws.
import type { Measure, Point, TimeSeries } from "../api/types";
import { describeKind, WAIT_KINDS } from "../parts/kinds";
import { levels, longest, pointsOf, rates, type Trace } from "./steps";

/** For traces that have no colour of their own. More than these could not be told apart. */
export const COLOURS = [
  "blue",
  "orange",
  "teal",
  "purple",
  "green",
  "pink",
  "yellow",
  "red",
  "grey",
];

export function allocationTrace(answer: TimeSeries | undefined, measure: Measure): Trace {
  const points = pointsOf(answer);
  return {
    label: `${measure === "bytes" ? "Bytes" : "Objects"}, with 95% interval`,
    colour: "blue",
    shape: "steps",
    values: rates(points, measure, "estimate"),
    interval: { low: rates(points, measure, "low"), high: rates(points, measure, "high") },
  };
}

export function cpuTrace(answer: TimeSeries | undefined): Trace {
  const points = pointsOf(answer);
  return {
    label: "Cores, with 95% interval",
    colour: "orange",
    shape: "steps",
    values: rates(points, "cpu_ns", "estimate"),
    interval: { low: rates(points, "cpu_ns", "low"), high: rates(points, "cpu_ns", "high") },
  };
}

/** Bytes that are held. They are known only at full views, and the zeros of other steps say nothing. */
export function heldTrace(answer: TimeSeries | undefined): Omit<Trace, "label" | "colour"> {
  const points = pointsOf(answer);
  // A point's value is the mean of the instances, and its detail is their sum.
  const bound = (name: "low" | "high") =>
    points.map(({ value, detail }) =>
      value && detail?.bytes ? (value * detail.bytes[name]) / detail.bytes.estimate : value,
    );
  return {
    shape: "points",
    values: levels(points),
    interval: { low: bound("low"), high: bound("high") },
  };
}

/** The kinds of event that each metric of durations is made of. The first names it. */
const KINDS_OF: Record<string, string[]> = {
  gc_pauses: ["pause"],
  safepoints: ["safepoint"],
  gc_stalls: ["stall"],
  lock_wait: WAIT_KINDS,
  lock_cancellations: ["cancellation"],
};

export const kindsOf = (answers: TimeSeries[]): string[] =>
  answers.flatMap(({ metric }) => KINDS_OF[metric] ?? []);

/** The longest event of each step. The lower bars come last, so that they are not hidden. */
export function longestTraces(answers: TimeSeries[]): Trace[] {
  const traces = answers.map((answer): Trace => {
    const kinds = kindsOf([answer]);
    return { ...describeKind(kinds[0]!), shape: "bars", values: longest(pointsOf(answer)), kinds };
  });
  const sum = ({ values }: Trace) => values.reduce<number>((sum, value) => sum + (value ?? 0), 0);
  return [toSafepoint(answers), ...traces].filter(sum).sort((a, b) => sum(b) - sum(a));
}

/** Threads that have stopped wait for the slowest, which can take far longer than the pause. */
function toSafepoint(answers: TimeSeries[]): Trace {
  const values = pointsOf(answers[0]).map((_, i) =>
    Math.max(
      ...answers.map((answer) => pointsOf(answer)[i]?.detail?.max_time_to_safepoint_ns ?? 0),
    ),
  );
  return { label: "Time to safepoint", colour: "grey", shape: "bars", values };
}

export type Gauge = Pick<Trace, "label" | "colour" | "backdrop"> & {
  name: string;
  shape?: Trace["shape"];
  /**
   * Whether the gauge changes constantly, so that drawing it level until the next reading would
   * mislead.
   */
  restless?: boolean;
};

/** A trace for each of the gauges that has a reading. Several instances have only their mean. */
export function gaugeTraces(answers: TimeSeries[], gauges: Gauge[]): Trace[] {
  return gauges.flatMap(({ name, shape = "line", restless, ...look }): Trace[] => {
    const answer = answers.find(({ metric }) => metric === name);
    const points = pointsOf(answer);
    const { values, turns } =
      restless && answer && isOneAtATime(answer)
        ? asRead(points)
        : { values: levels(points), turns: [] };
    return values.some((value) => value != null) ? [{ ...look, shape, values, turns }] : [];
  });
}

/**
 * Whether the instances never overlap. Overlapping ones would give a step more observed time than
 * its length.
 */
const isOneAtATime = (answer: TimeSeries): boolean =>
  pointsOf(answer).every(({ observed_ns }) => observed_ns < answer.resolution_ms * 1.5e6);

/**
 * Draws a gauge through each step's first, highest, lowest and last readings, since a mean would
 * hide a sawtooth. Steps with no reading are skipped.
 */
function asRead(points: Point[]): Pick<Trace, "values" | "turns"> {
  return {
    values: levels(points).map((level, i) =>
      points[i]!.detail?.readings === 0 ? undefined : level,
    ),
    turns: points.map(({ detail }) =>
      detail?.readings ? [detail.first!, detail.max!, detail.min!, detail.last!] : undefined,
    ),
  };
}

export const GAUGES = {
  rss: { name: "rss_bytes", label: "RSS", colour: "purple" },
  used: {
    name: "heap_used_bytes",
    label: "Heap used",
    colour: "blue",
    shape: "area",
    restless: true,
  },
  live: { name: "heap_live_bytes", label: "Heap live", colour: "teal" },
  container: { name: "container_memory_bytes", label: "Container", colour: "pink", backdrop: true },
  limit: {
    name: "container_memory_limit_bytes",
    label: "Memory limit",
    colour: "red",
    shape: "dashes",
    backdrop: true,
  },
} satisfies Record<string, Gauge>;
