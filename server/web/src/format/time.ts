import { duration } from "./units";

export type Zone = "local" | "utc";

const MS = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 6048e5 };
const CIVIL =
  /^(?:(\d{4})-(\d\d)-(\d\d))?[t ]*(?:(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?)? *(z|utc|[+ -]\d\d:?\d\d)?$/;

/** As seconds this is the year 5138, and as milliseconds 1973, so no real time is ambiguous. */
const SMALLEST_MILLISECONDS = 1e11;
/** September 2001. A number that gives an earlier time was meant as a date or a time of day. */
const EARLIEST_UNIX = 1e12;
const LATEST = Date.UTC(2200, 0);

/**
 * Reads the API's forms, and times as people say them: `14:03`, `2026-01-31 14:03`. These are in
 * `zone`, and one with no date falls on the day of `today`.
 */
export function parseTime(typed: string, now: number, zone: Zone = "utc", today = now): number {
  const text = typed.trim().toLowerCase();
  const time =
    parseMonths(typed.trim(), now) ??
    parseRelative(typed.trim(), now) ??
    parseUnix(text) ??
    parseCivil(text, zone, today);
  if (time === undefined || !(time < LATEST)) {
    const cause = /^[\d.]+$/.test(text) ? ": a bare number is Unix seconds or milliseconds" : "";
    throw new Error(
      `"${typed.trim()}" is not a time${cause}. Try 14:03, 2026-01-31 14:03 or now-15m.`,
    );
  }
  return Math.max(Math.round(time), 0);
}

/** As in Grafana, `M` is a month of the calendar and `m` a minute. */
function parseMonths(text: string, now: number): number | undefined {
  const [, sign, months] = /^[Nn][Oo][Ww] *([+ -]) *(\d+) *M$/.exec(text) ?? [];
  if (!months) return undefined;
  const time = new Date(now);
  time.setUTCMonth(time.getUTCMonth() + (sign === "-" ? -1 : 1) * Number(months));
  // A day that the month lacks, such as 31 April, has overflowed into the next month. It is moved
  // back to the month's last day.
  if (time.getUTCDate() !== new Date(now).getUTCDate()) time.setUTCDate(0);
  return time.getTime();
}

function parseRelative(text: string, now: number): number | undefined {
  if (text.endsWith("M")) return undefined;
  const match = /^now(?: *([+ -]) *(\d+(?:\.\d+)?) *(ms|[smhdw]))?$/.exec(text.toLowerCase());
  if (!match) return undefined;
  const [, sign, amount = "0", unit = "s"] = match;
  return now + (sign === "-" ? -1 : 1) * Number(amount) * MS[unit as keyof typeof MS];
}

function parseUnix(text: string): number | undefined {
  if (!/^\d+(\.\d+)?$/.test(text)) return undefined;
  const time = Number(text) < SMALLEST_MILLISECONDS ? Number(text) * 1000 : Number(text);
  return time === 0 || time >= EARLIEST_UNIX ? time : undefined;
}

function parseCivil(text: string, zone: Zone, today: number): number | undefined {
  const [, year, month, day, hour, minute = "00", second = "00", offset] = CIVIL.exec(text) ?? [];
  if (!year && !hour) return undefined;
  const date = year ? `${year}-${month}-${day}` : dateTime(today, zone).slice(0, 10);
  // Date.parse takes 30 February for a day in March.
  if (new Date(date).getUTCDate() !== Number(date.slice(8))) return undefined;
  // A + that was not escaped in a URL arrives as a space.
  const given = offset?.replace(/^(z|utc)$/, "Z").replace(" ", "+");
  const suffix = given?.replace(/(\d\d):?(\d\d)/, "$1:$2") ?? (zone === "utc" ? "Z" : "");
  return Date.parse(`${date}T${(hour ?? "0").padStart(2, "0")}:${minute}:${second}${suffix}`);
}

/** `2026-01-31 14:03:07.250` */
function stamp(time: number, zone: Zone): string {
  const shift = zone === "utc" ? 0 : new Date(time).getTimezoneOffset() * MS.m;
  return new Date(time - shift).toISOString().slice(0, 23).replace("T", " ");
}

export const dateTime = (time: number, zone: Zone): string => stamp(time, zone).slice(0, 19);
export const exactTime = (time: number, zone: Zone): string =>
  stamp(time, zone).replace(".000", "");
export const clock = (time: number, zone: Zone): string => stamp(time, zone).slice(11);

/** A range, without repeating its date. */
export function span({ from, to }: { from: number; to: number }, zone: Zone): string {
  const write = to - from < 1000 ? stamp : dateTime;
  const [start, end] = [write(from, zone), write(to, zone)];
  return `${start} to ${end.startsWith(start.slice(0, 10)) ? end.slice(11) : end}`;
}

/** An axis label, as fine as the distance between labels needs. */
export function tick(time: number, spacing: number, zone: Zone): string {
  const text = stamp(time, zone);
  if (spacing >= MS.d) return text.slice(0, 10);
  if (spacing >= 3 * MS.h) return text.slice(5, 16);
  return text.slice(11, spacing >= MS.m ? 16 : spacing >= MS.s ? 19 : 23);
}

export function ago(time: number, now: number): string {
  const [largestUnit] = /^[\d,]+ \w+/.exec(duration(Math.floor((now - time) / 1000) * 1e9)) ?? [];
  return largestUnit ? `${largestUnit} ago` : "just now";
}

/** As in `CET` or `GMT+5:30`, at the given time. */
export function zoneName(time: number, zone: Zone): string {
  if (zone === "utc") return "UTC";
  const parts = new Intl.DateTimeFormat(undefined, { timeZoneName: "short" }).formatToParts(time);
  return parts.find((part) => part.type === "timeZoneName")?.value ?? "local time";
}
