/** Writes a quantity for people, to three significant digits. */
export type Unit = (value: number) => string;

type Scale = readonly (readonly [size: number, suffix: string])[];

const COUNTS: Scale = ["", " k", " M", " G", " T", " P"].map((name, i) => [1000 ** i, name]);
const BYTES: Scale = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"].map((name, i) => [
  1024 ** i,
  ` ${name}`,
]);
const TIMES: Scale = [
  [1, " ns"],
  [1e3, " µs"],
  [1e6, " ms"],
  [1e9, " s"],
];
/** Each unit of a long duration in seconds, with the next smaller one. */
const LONG_TIMES = [
  [86_400, "d", 3600, "h"],
  [3600, "h", 60, "min"],
  [60, "min", 1, "s"],
] as const;

export const UNKNOWN = "–";

export const count: Unit = (value) => scaled(value, COUNTS);
export const bytes: Unit = (value) => scaled(value, BYTES);

export const whole: Unit = (value) => Math.round(value).toLocaleString("en-US");

export const duration: Unit = (ns) => {
  const seconds = Math.round(ns / 1e9);
  const long = LONG_TIMES.find(([size]) => seconds >= size);
  if (!long) return ns === 0 ? "0" : scaled(ns, TIMES);
  const [size, name, partSize, partName] = long;
  const part = Math.floor((seconds % size) / partSize);
  return `${whole(Math.floor(seconds / size))} ${name}${part ? ` ${part} ${partName}` : ""}`;
};

export const percent: Unit = (share) =>
  share > 0 && share < 1e-5 ? "<0.001%" : `${digits(share * 100, share < 0.01 ? 2 : 3)}%`;

export const perSecond =
  (unit: Unit): Unit =>
  (value) =>
    `${unit(value)}/s`;

export const signed = (value: number, unit: Unit): string =>
  `${value > 0 ? "+" : value < 0 ? "−" : ""}${unit(Math.abs(value))}`;

/** A ratio as a change. Null is infinite. */
export function change(ratio: number | null): string {
  if (ratio === null || ratio === Infinity) return "∞";
  return ratio >= 10 ? `×${count(ratio)}` : signed(Number((ratio - 1).toFixed(3)), percent);
}

export function known(value: number | null | undefined, unit: Unit): string {
  return value === null || value === undefined ? UNKNOWN : unit(value);
}

export function plural(number: number, one: string, many = `${one}s`): string {
  return `${whole(number)} ${number === 1 ? one : many}`;
}

/** Nanoseconds of CPU time a second. */
export const cores: Unit = (ns) =>
  `${count(ns / 1e9)} ${count(ns / 1e9) === "1" ? "core" : "cores"}`;

export const MEASURES = {
  objects: count,
  bytes,
  live_objects: count,
  live_bytes: bytes,
  native_blocks: count,
  native_bytes: bytes,
  cpu_samples: count,
  cpu: duration,
  lock_wait: duration,
  lock_cancellations: duration,
};

type Metric = keyof typeof MEASURES;

export const rateOf = (metric: Metric): Unit =>
  metric === "cpu" ? cores : perSecond(MEASURES[metric]);

/** Whether a metric says what was there at a moment, and so has no rate. */
export const isLevel = (metric: Metric): boolean => /^(live|native)_/.test(metric);

const METRIC_WORDS: Partial<Record<Metric, string>> = { cpu: "CPU time", lock_wait: "time" };

export const wordsFor = (metric: Metric): string =>
  METRIC_WORDS[metric] ?? metric.replaceAll("_", " ");

/** The API puts units in names, as in `rss_bytes`. This gives such a name's words and its unit. */
export function named(name: string): { label: string; unit: Unit } {
  const words = (text: string) => text.replaceAll("_", " ");
  const [, stem, suffix] = /^(.+?)_(bytes_per_second|per_second|bytes|ns)$/.exec(name) ?? [];
  if (name === "bytes_per_second") return { label: "bytes", unit: perSecond(bytes) };
  if (name === "seconds_until_full")
    return { label: "until full", unit: (seconds) => duration(seconds * 1e9) };
  if (name === "per_second") return { label: "rate", unit: perSecond(count) };
  if (stem && suffix === "ns") return { label: words(stem), unit: duration };
  if (stem && suffix === "bytes") return { label: words(stem), unit: bytes };
  if (stem) return { label: words(stem), unit: perSecond(suffix === "per_second" ? count : bytes) };
  if (/(^|_)bytes(_|$)/.test(name)) return { label: words(name), unit: bytes };
  return { label: words(name), unit: /(^|_)share(_|$)/.test(name) ? percent : count };
}

function scaled(value: number, scale: Scale): string {
  // A value that would round up to the next unit is written in it.
  const [size, suffix] = scale.findLast(([size]) => Math.abs(value) >= size * 0.9995) ?? scale[0]!;
  return digits(value / size, 3) + suffix;
}

function digits(value: number, significant: number): string {
  return String(
    Math.abs(value) >= 1000 ? Math.round(value) : Number(value.toPrecision(significant)),
  );
}
