// Between the bounds of a range as people type them, and as the address keeps them.
import { exactTime, parseTime, type Zone } from "../format/time";
import { rangeParams } from "./range";

const HALF_A_DAY = 12 * 3_600_000;

/** A typed bound as the address keeps it: relative ones stay so, and the rest no longer need a zone. */
export function boundParam(typed: string, zone: Zone, today: number): string {
  const text = typed.trim().toLowerCase();
  if (text === "" || text === "start") return text;
  const time = parseTime(typed, Date.now(), zone, today);
  return text.startsWith("now")
    ? `now${typed.trim().slice(3).replaceAll(" ", "")}`
    : rangeParams({ from: time, to: time }).from;
}

/** The reverse, for a field to show. */
export function boundText(value: string, zone: Zone): string {
  try {
    return /^now/i.test(value) ? value : readableTime(parseTime(value, 0), zone);
  } catch {
    return value;
  }
}

/** Text that reads back as this time. In the hour that daylight saving repeats, that takes an offset. */
export function readableTime(time: number, zone: Zone): string {
  const text = exactTime(time, zone);
  if (parseTime(text, 0, zone) === Math.round(time)) return text;
  const east = -new Date(time).getTimezoneOffset();
  const offset = new Date(Math.abs(east) * 60_000).toISOString().slice(11, 16);
  return `${text} ${east < 0 ? "-" : "+"}${offset}`;
}

/**
 * Reads both bounds. `end` is the end of the range in view. A time with no date falls on the day of
 * the other bound, or else of `end`. If the range would then run backwards, as from 23:50 to 00:10,
 * it crosses the nearest midnight, provided that this makes it short.
 */
export function boundParams(from: string, to: string, zone: Zone, end: number, now: number) {
  const isUndated = (typed: string) => /^\d\d?:/.test(typed.trim());
  const isTime = (typed: string) => !["", "start"].includes(typed.trim().toLowerCase());
  const timeOf = (typed: string, day: number) =>
    isTime(typed) ? parseTime(typed, now, zone, day) : end;
  const dated = [to, from].find((typed) => isTime(typed) && !isUndated(typed));
  const day = dated ? timeOf(dated, end) : end;
  const [first, last] = [timeOf(from, day), timeOf(to, day)];
  const readings: [number, number][] = [];
  if (isTime(from) && first >= last) {
    if (isUndated(from)) readings.push([dayAfter(day, -1, zone), day]);
    if (isUndated(to)) readings.push([day, dayAfter(day, 1, zone)]);
  }
  const distance = ([, toDay]: [number, number]) => Math.abs(timeOf(to, toDay) - end);
  const [fromDay, toDay] = readings
    .filter(([fromDay, toDay]) => timeOf(to, toDay) - timeOf(from, fromDay) < HALF_A_DAY)
    .sort((a, b) => distance(a) - distance(b))[0] ?? [day, day];
  return { from: boundParam(from, zone, fromDay), to: boundParam(to, zone, toDay) };
}

/** Some time on another day of the calendar. Going by noon allows for days of 23 or 25 hours. */
function dayAfter(day: number, days: number, zone: Zone): number {
  return parseTime("12:00", 0, zone, day) + days * 2 * HALF_A_DAY;
}
