import { parseTime } from "../format/time";

/** In Unix milliseconds. The range includes `from` and excludes `to`. */
export interface Range {
  from: number;
  to: number;
}

const SLICE = 5000;
const MINUTE = 60_000;
const USUAL_LENGTH = 15 * MINUTE;
export const ROUND_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 15_000, 30_000],
  ...[1, 2, 5, 15, 30, 60, 180, 360, 720, 1440].map((minutes) => minutes * MINUTE),
];

/**
 * The range that an address asks for, given the `stored` one. With no bounds it is the latest
 * 15 minutes that have data, which suits a live service, a dead instance and an old recording.
 */
export function resolve(
  text: { from?: string; to?: string },
  stored: Range | undefined,
  now: number,
): Range {
  const { from: first, to: last } = stored ?? { from: now - USUAL_LENGTH, to: now };
  const to = text.to ? parseTime(text.to, now) : last;
  if (text.from === "start") return { from: Math.min(first, to - 1), to };
  if (!text.from) return { from: Math.max(to - USUAL_LENGTH, first < to ? first : 0), to };
  const from = parseTime(text.from, now);
  if (text.to && from >= to) throw new Error("The range must start before it ends.");
  return { from, to: from < to ? to : from + USUAL_LENGTH };
}

/** What the services' data covers, or undefined if there are none. */
export function storedRange(items: { first_seen: string; last_seen: string }[]): Range | undefined {
  if (items.length === 0) return undefined;
  return {
    from: Math.min(...items.map((item) => Date.parse(item.first_seen))),
    to: Math.max(...items.map((item) => Date.parse(item.last_seen))) + 1,
  };
}

export const overlaps = (a: Range, b: Range): boolean => a.from < b.to && b.from < a.to;

/** The finest round step that cuts the range into at most `steps`, as the API spells it. */
export function roundStep({ from, to }: Range, steps: number): string {
  const least = (to - from) / steps;
  const day = 1440 * MINUTE;
  return `${ROUND_STEPS.find((step) => step >= least) ?? Math.ceil(least / day) * day}ms`;
}

/** A JVM's counters are read once a slice, so in any finer step one would seem to rise in bursts. */
export const counterStep = (step: string): string => `${Math.max(parseInt(step), SLICE)}ms`;

export function rangeParams({ from, to }: Range): { from: string; to: string } {
  const text = (time: number) => new Date(Math.max(time, 0)).toISOString().replace(".000", "");
  return { from: text(Math.floor(from)), to: text(Math.max(Math.ceil(to), from + 1)) };
}

/** Widens the range about its middle by `factor`, then moves it by `shift` times its length. */
export function transform({ from, to }: Range, factor: number, shift = 0): Range {
  const [middle, half] = [(from + to) / 2 + (to - from) * shift, ((to - from) * factor) / 2];
  return { from: middle - half, to: middle + half };
}

/**
 * Two ranges of one length that meet, for a diff. Allocations are stored in slices, so these are
 * made of whole ones: neither shares a slice with the other, or gains more by being widened.
 */
export function halves({ from, to }: Range): [Range, Range] {
  const middle = Math.round((from + to) / 2 / SLICE) * SLICE;
  const slices = Math.floor(Math.min(middle - from, to - middle) / SLICE);
  const length = Math.max(slices, 1) * SLICE;
  return [
    { from: middle - length, to: middle },
    { from: middle, to: middle + length },
  ];
}

/** The same for a range and the one before it. */
export function withRangeBefore(range: Range): [Range, Range] {
  const [from, to] = [Math.floor(range.from / SLICE) * SLICE, Math.ceil(range.to / SLICE) * SLICE];
  return [
    { from: 2 * from - to, to: from },
    { from, to },
  ];
}

/** An event with some context on both sides. */
export function around(start: string, durationNs: number, leastMs = 5000): Range {
  const [from, length] = [Date.parse(start), durationNs / 1e6];
  const margin = Math.max(length / 2, leastMs);
  return { from: from - margin, to: from + length + margin };
}
