import type { Event } from "../api/types";
import { EventFacts } from "../parts/events";
import { describeKind, Swatch } from "../parts/kinds";
import { around } from "../state/range";
import { colour } from "./colour";
import { useHost } from "./host";
import { across, Plot } from "./plot";
import { noData, overTime } from "./time-axis";

const ROW_PX = 34;

/** Each layer's inset within its row, and its opacity. They are drawn in this order. */
const LAYERS = { cycle: [0.12, 0.4], phase: [0.3, 1], pause: [0.05, 1] } as const;

/** One instance's collections, a row for each kind, so that those that overlap can be seen. */
export function Cycles({ events }: { events: Event[] }) {
  const host = useHost();
  const { range, zoomTo } = host;
  const cycles = events.filter(({ kind }) => kind === "cycle");
  const names = [...new Set(cycles.map(({ name }) => name))].sort();
  const rowOf = new Map(cycles.map(({ cycle_id, name }) => [cycle_id, names.indexOf(name)]));
  const bars = Object.entries(LAYERS).flatMap(([kind, [inset, opacity]]) =>
    events.flatMap((event) => {
      const row = kind === "cycle" ? names.indexOf(event.name) : rowOf.get(event.cycle_id);
      if (event.kind !== kind || row === undefined) return [];
      const from = preciseTime(event.time);
      return { event, row, inset, opacity, from, to: from + event.duration_ns / 1e6 };
    }),
  );
  // A pause is drawn at least two pixels wide, and would cover a cycle that is no wider. So a
  // narrow cycle is drawn either as a pause or as a cycle, and not as both.
  const slack = (range.to - range.from) / 400;
  const wide = new Set(
    cycles.filter((cycle) => cycle.duration_ns / 1e6 > 4 * slack).map((cycle) => cycle.cycle_id),
  );
  const stopping = mostlyPaused(events);
  const drawn = bars.filter(
    ({ event: { kind, cycle_id } }) =>
      wide.has(cycle_id) || kind === (stopping.has(cycle_id) ? "pause" : "cycle"),
  );
  const at = (time: number, y: number) => {
    const row = drawn.filter((bar) => bar.row === Math.floor(y));
    const within = (margin: number) =>
      row.findLast(({ from, to }) => from - margin <= time && time <= to + margin);
    return (within(slack / 4) ?? within(slack * 2))?.event;
  };
  const options = overTime({
    host,
    y: { range: () => [0, names.length], dir: -1 },
    yAxis: {
      size: Math.min(Math.max(...names.map(({ length }) => length * 6.5 + 12), 72), 150),
      splits: () => names.map((_, row) => row + 0.5),
      values: () => names,
      grid: { show: false },
    },
    paint: (plot, context) => {
      const colours = new Map(
        Object.keys(LAYERS).map((kind) => [kind, colour(describeKind(kind).colour)]),
      );
      for (const { event, row, inset, opacity, from, to } of drawn) {
        const [left, width] = across(plot, from, to);
        const [top, bottom] = [row + inset, row + 1 - inset].map((y) =>
          plot.valToPos(y, "y", true),
        );
        context.fillStyle = colours.get(event.kind)!;
        context.globalAlpha = wide.has(event.cycle_id) ? opacity : 0.8;
        context.fillRect(left, top!, width, bottom! - top!);
      }
    },
  });
  const explain = (time: number, y: number) => {
    const event = at(time, y);
    return (
      event && (
        <>
          <h3>{describeKind(event.kind).label}</h3>
          <EventFacts event={event} />
        </>
      )
    );
  };
  const zoom = (time: number, y: number) => {
    const event = at(time, y);
    const cycle = event && cycles.find(({ cycle_id }) => cycle_id === event.cycle_id);
    if (cycle) zoomTo(around(cycle.time, cycle.duration_ns, 1));
  };
  return (
    <>
      <Plot
        label={`Collections over time: ${names.join(", ")}`}
        height={names.length * ROW_PX + 32}
        options={options}
        data={noData(range)}
        explain={explain}
        onPick={zoom}
      />
      <div class="legend">
        <span>
          <Swatch colour="blue" /> Cycle, with its concurrent phases inside
        </span>
        <span>
          <Swatch colour="red" /> Pause
        </span>
      </div>
    </>
  );
}

/** The ids of the cycles that stopped the application for most of their length. */
function mostlyPaused(events: Event[]): Set<Event["cycle_id"]> {
  const paused = new Map<Event["cycle_id"], number>();
  for (const { kind, cycle_id, duration_ns } of events) {
    if (kind === "pause") paused.set(cycle_id, (paused.get(cycle_id) ?? 0) + duration_ns);
  }
  const cycles = events.filter(
    ({ kind, cycle_id, duration_ns }) =>
      kind === "cycle" && (paused.get(cycle_id) ?? 0) > duration_ns / 2,
  );
  return new Set(cycles.map(({ cycle_id }) => cycle_id));
}

/** `Date.parse` stops at milliseconds, and many pauses are shorter than one. */
function preciseTime(text: string): number {
  return Date.parse(text) + Number(`0.${/\.\d{3}(\d+)/.exec(text)?.[1] ?? 0}`);
}
