import { useState } from "preact/hooks";
import type uPlot from "uplot";
import { span } from "../format/time";
import { bytes, known, type Unit } from "../format/units";
import { Swatch } from "../parts/kinds";
import { Facts } from "../parts/text";
import type { Range } from "../state/range";
import { colour } from "./colour";
import { useHost, type Host } from "./host";
import { paintTrace } from "./paint";
import { across, Plot } from "./plot";
import { gapsIn, highest, middles, stepAt, tooHigh, type Step, type Trace } from "./steps";
import { noData, overTime } from "./time-axis";

/** A moment to point out. */
export interface Mark {
  time: number;
  label: string;
  colour: string;
}

interface Props {
  label: string;
  steps: Step[];
  traces: Trace[];
  unit: Unit;
  /** Puts the grid on powers of two. */
  binary?: boolean;
  marks?: Mark[];
  /** The step that the list of events is about. */
  picked?: Range;
  /** The kinds of event that a click lists. */
  kinds?: string[];
  height?: number;
  /** What to say if every value is 0. */
  idle?: string;
  /** Whether any of what it shows went unrecorded, so that an empty chart proves nothing. */
  omissions?: boolean;
}

/** More lines than this would hide the chart. */
const MOST_RULED_MARKS = 16;

const POWERS_OF_TWO = Array.from({ length: 56 }, (_, power) => 2 ** power);

export function TimeChart(props: Props) {
  const { label, steps, traces, unit, marks = [], picked, height = 170 } = props;
  const host = useHost();
  const { range } = host;
  // What the reader has turned on or off, by its label.
  const [chosen, setChosen] = useState(new Map<string, boolean>());
  const wanted = traces.filter(({ label }) => chosen.get(label) !== false);
  const above = tooHigh(wanted).filter(({ label }) => !chosen.get(label));
  const shown = wanted.filter((trace) => !above.includes(trace));
  const flat = highest(traces) === 0;
  const options = overTime({
    host,
    gaps: gapsIn(range, steps),
    y: { range: () => [0, highest(shown) * 1.08 || 1] },
    yAxis: {
      space: 26,
      grid: { show: !flat, stroke: colour("grid"), width: 1 },
      values: (_plot, values) => values.map((value) => (flat ? "" : unit(value))),
      ...((props.binary ?? unit === bytes) && { incrs: POWERS_OF_TWO }),
    },
    paint: (plot, context) => {
      for (const trace of shown) paintTrace(plot, context, steps, trace);
      annotate(plot, context, marks, picked);
    },
  });
  const explain = (time: number) => {
    const i = stepAt(steps, time);
    const reading = { step: steps[i], index: i, traces: wanted, marks, unit, zone: host.zone };
    return <Reading {...reading} />;
  };
  const pick = (time: number) => {
    const i = stepAt(steps, time);
    const present = shown.flatMap(({ values, kinds = [] }) => (values[i] ? kinds : []));
    if (steps[i]) host.listEvents?.(steps[i], present.length ? present : props.kinds);
  };
  const markKinds = [...new Map(marks.map((mark) => [mark.label, mark])).values()];
  return (
    <div class="chart">
      <Plot
        label={label}
        height={flat ? 64 : height}
        options={options}
        data={noData(range)}
        explain={explain}
        onPick={pick}
        stops={middles(steps)}
      />
      {flat && <p class="idle">{whyFlat(props)}</p>}
      <div class="legend">
        {!flat &&
          traces.map((trace) => (
            <button
              key={trace.label}
              class={above.includes(trace) ? "above" : undefined}
              aria-pressed={shown.includes(trace)}
              onClick={() => setChosen(new Map(chosen).set(trace.label, !shown.includes(trace)))}
            >
              <Swatch colour={trace.colour} /> {trace.label}
              {above.includes(trace) && ` ${unit(highest([trace]))}, above the chart`}
            </button>
          ))}
        {markKinds.map(({ label, colour }) => (
          <span key={label}>
            <span style={{ color: `var(--${colour})` }}>▾</span> {label}
          </span>
        ))}
      </div>
    </div>
  );
}

function whyFlat({ steps, omissions, idle = "None in this range" }: Props): string {
  const observed = steps.some(({ gap }) => !gap);
  if (omissions) return observed ? "None seen, but not everything was recorded" : "Not recorded";
  return observed ? idle : "No data in this range";
}

function annotate(plot: uPlot, context: CanvasRenderingContext2D, marks: Mark[], picked?: Range) {
  const [{ top, height }, px] = [plot.bbox, devicePixelRatio];
  if (picked) {
    const [left, width] = across(plot, picked.from, picked.to);
    context.fillStyle = `${colour("text")}26`;
    context.fillRect(left, top, width, height);
  }
  for (const mark of marks) {
    const x = Math.min(plot.valToPos(mark.time, "x", true), plot.bbox.left + plot.bbox.width - px);
    context.fillStyle = `${colour(mark.colour)}66`;
    if (marks.length <= MOST_RULED_MARKS) context.fillRect(Math.round(x), top, px, height);
    context.fillStyle = colour(mark.colour);
    context.fill(new Path2D(`M${x - 3.5 * px} ${top}h${8 * px}l${-4 * px} ${6 * px}z`));
  }
}

function Reading(props: {
  step?: Step;
  index: number;
  traces: Trace[];
  marks: Mark[];
  unit: Unit;
  zone: Host["zone"];
}) {
  const { step, index, unit } = props;
  if (!step) return <>Not observed</>;
  const value = ({ values, interval, turns }: Trace) => {
    const passed = turns?.[index];
    const [low, high] = passed
      ? [Math.min(...passed), Math.max(...passed)]
      : [interval?.low[index], interval?.high[index]];
    const bounds = high && high !== low ? ` (${known(low, unit)} to ${unit(high)})` : "";
    return known(values[index], unit) + bounds;
  };
  const marks = props.marks.filter(({ time }) => step.from <= time && time < step.to);
  return (
    <>
      <h3>{span(step, props.zone)}</h3>
      {step.gap ? (
        "Not observed"
      ) : (
        <Facts facts={props.traces.map((trace) => [trace.label, value(trace)])} />
      )}
      {marks.length > 0 && <p>{[...new Set(marks.map(({ label }) => label))].join(", ")}</p>}
    </>
  );
}
