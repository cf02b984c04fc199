import type { Measure, Point, TimeSeries } from "../api/types";
import type { Range } from "../state/range";

/** One step of a time axis. In a gap, nobody observed it. */
export interface Step extends Range {
  gap: boolean;
}

/** Null is unknown, and breaks a line. Undefined is a step between two readings, and does not. */
export type Value = number | null | undefined;

export interface Trace {
  label: string;
  colour: string;
  shape: "bars" | "steps" | "line" | "area" | "dashes" | "points";
  values: Value[];
  interval?: { low: Value[]; high: Value[] };
  /** The levels that the line passes through in a step, if not just its value. */
  turns?: (number[] | undefined)[];
  /** The kinds of event behind its values. */
  kinds?: string[];
  /** It is there to compare the others with, as a limit is, and must not flatten them. */
  backdrop?: boolean;
}

/** The steps that answers share. There are none if no series matched. */
export function stepsOf(answers: TimeSeries[]): Step[] {
  const series = answers.flatMap((answer) => answer.series);
  const length = answers[0]?.resolution_ms ?? 0;
  return (series[0]?.points ?? []).map(({ time }, i) => ({
    from: Date.parse(time),
    to: Date.parse(time) + length,
    gap: series.every(({ points }) => !points[i]?.detail),
  }));
}

/** The parts of `range` that no observed step covers. */
export function gapsIn(range: Range, steps: Step[]): Range[] {
  const gaps = [];
  let from = range.from;
  for (const step of steps.filter(({ gap }) => !gap)) {
    if (step.from > from) gaps.push({ from, to: step.from });
    from = step.to;
  }
  return from < range.to ? [...gaps, { from, to: range.to }] : gaps;
}

export const stepAt = (steps: Step[], time: number): number =>
  steps.findIndex(({ from, to }) => from <= time && time < to);

export const middles = (steps: Step[]): number[] => steps.map(({ from, to }) => (from + to) / 2);

export const pointsOf = (answer: TimeSeries | undefined): Point[] =>
  answer?.series[0]?.points ?? [];

export const levels = (points: Point[]): Value[] =>
  points.map(({ value, detail }) => value ?? (detail ? undefined : null));

/** A counter's rise is known only when it is read, so it is spread back over the steps since the last reading. */
export function counterRates(points: Point[]): Value[] {
  const values: Value[] = points.map(() => null);
  let [since, observed] = [0, 0];
  for (const [i, { value, detail, observed_ns }] of points.entries()) {
    observed += observed_ns;
    if (detail && !detail.readings) continue;
    if (value !== null && observed > 0) values.fill((value * observed_ns) / observed, since, i + 1);
    [since, observed] = [i + 1, 0];
  }
  return values;
}

export const longest = (points: Point[]): Value[] =>
  points.map(({ detail }) => detail?.max_ns ?? null);

/** Objects give way to bytes where any sizes are unknown. Each point of an answer holds both. */
export function knownMeasure(answer: TimeSeries | undefined, wanted: Measure): Measure {
  return answer?.warnings.some(({ code }) => code === "sizes_unknown") ? "bytes" : wanted;
}

export function highest(traces: Trace[]): number {
  const values = traces.flatMap(({ values, interval, turns = [] }) => [
    ...values,
    ...(interval?.high ?? []),
    ...turns.flat(),
  ]);
  return values.reduce<number>((most, value) => Math.max(most, value ?? 0), 0);
}

/** A backdrop that is over this many times the rest is left off the chart. */
const BACKDROP_REACH = 2;

/** The backdrops that would leave too little height for the other traces. */
export function tooHigh(traces: Trace[]): Trace[] {
  const rest = highest(traces.filter(({ backdrop }) => !backdrop));
  return traces.filter((trace) => rest > 0 && highest([trace]) > rest * BACKDROP_REACH);
}

/** The stretches between unknown values, each as the indexes of the steps that have a value. */
export function runsOf(values: Value[]): number[][] {
  const runs: number[][] = [[]];
  for (const [index, value] of values.entries()) {
    if (value === null) runs.push([]);
    else if (value !== undefined) runs.at(-1)!.push(index);
  }
  return runs.filter((run) => run.length > 0);
}

/**
 * A step that was observed for less than this, as at the edge of live data, may have no samples by
 * chance. It is drawn as unknown, and not as idle.
 */
const SLIVER_NS = 500e6;

/** One bound of one instance's rate of allocation or of CPU time, step by step. */
export function rates(
  points: Point[],
  measure: Measure | "cpu_ns",
  bound: "low" | "estimate" | "high",
): Value[] {
  return points.map(({ detail, observed_ns }) => {
    const amount = detail?.[measure];
    // In so short a time, one CPU sample gives so wide an interval that the rest of the chart would
    // be flattened. So such a step is left out even if it has samples.
    const telling = observed_ns >= (detail?.samples && measure !== "cpu_ns" ? 1 : SLIVER_NS);
    return amount && telling ? amount[bound] / (observed_ns / 1e9) : null;
  });
}
