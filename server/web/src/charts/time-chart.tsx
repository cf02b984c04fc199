import { useState } from "preact/hooks";
import uPlot from "uplot";
import { span } from "../format/time";
import { bytes, known, type Unit } from "../format/units";
import { Swatch } from "../parts/events";
import { Facts } from "../parts/text";
import { rangeParams, type Range } from "../state/range";
import { useScope } from "../state/scope";
import { colour } from "../state/theme";
import { go, param, zone } from "../state/url";
import { across, Plot } from "./plot";
import {
  gapsIn,
  highest,
  isolated,
  middles,
  stepAt,
  type Step,
  type Trace,
  type Value,
} from "./steps";
import { overTime } from "./time-axis";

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
  const { range } = useScope();
  const [hidden, setHidden] = useState<string[]>([]);
  const toggle = (name: string) =>
    setHidden(hidden.includes(name) ? hidden.filter((other) => other !== name) : [...hidden, name]);
  const shown = traces.filter((trace) => !hidden.includes(trace.label));
  const { data, ...drawn } = layers(steps, shown);
  const flat = highest(traces) === 0;
  const options = overTime({
    ...drawn,
    range,
    gaps: gapsIn(range, steps),
    // uPlot would scale without the first step, which starts before the axis does.
    y: { range: () => [0, highest(shown) * 1.08 || 1] },
    yAxis: {
      space: 26,
      grid: { show: !flat, stroke: colour("grid"), width: 1 },
      values: (_plot, values) => values.map((value) => (flat ? "" : unit(value))),
      ...((props.binary ?? unit === bytes) && { incrs: POWERS_OF_TWO }),
    },
    paint: (plot, context) => annotate(plot, context, marks, picked),
  });
  const explain = (time: number) => {
    const i = stepAt(steps, time);
    return <Reading step={steps[i]} index={i} traces={shown} marks={marks} unit={unit} />;
  };
  const markKinds = [...new Map(marks.map((mark) => [mark.label, mark])).values()];
  return (
    <div class="chart">
      <Plot
        label={label}
        height={flat ? 64 : height}
        options={options}
        data={data}
        explain={explain}
        onPick={(time) => listEvents(steps[stepAt(steps, time)])}
        stops={middles(steps)}
      />
      {flat && <p class="idle">{whyFlat(props)}</p>}
      <div class="legend">
        {!flat &&
          traces.map(({ label, colour }) => (
            <button
              key={label}
              aria-pressed={!hidden.includes(label)}
              onClick={() => toggle(label)}
            >
              <Swatch colour={colour} /> {label}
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

/** Opens the timeline's list of events on one step. */
export function listEvents(step: Range | undefined): void {
  if (!step) return;
  const { from, to } = rangeParams(step);
  go({
    ...(param("view") !== "timeline" && { view: "timeline" }),
    events_from: from,
    events_to: to,
  });
}

function layers(steps: Step[], traces: Trace[]) {
  // One more x closes the last step.
  const data: Value[][] = [[...steps.map(({ from }) => from), steps.at(-1)?.to ?? 0]];
  const series: uPlot.Series[] = [];
  const bands: uPlot.Band[] = [];
  const add = (values: Value[], style: uPlot.Series, stepped: boolean) => {
    data.push([...steps.map((_, i) => values[i]), stepped ? values.at(-1) : undefined]);
    const paths = stepped && { paths: uPlot.paths.stepped!({ align: 1, alignGaps: 1 }) };
    series.push({ points: { show: false }, ...paths, ...style });
  };
  for (const { shape, values, interval, colour: name } of traces) {
    const stroke = colour(name);
    if (interval) {
      add(interval.high, { stroke, width: 0 }, true);
      add(interval.low, { stroke, width: 0 }, true);
      bands.push({ series: [series.length - 1, series.length], fill: `${stroke}38` });
    }
    if (shape === "bars") {
      const paths = uPlot.paths.bars!({ align: 1, size: [0.85, Infinity, 1] });
      add(values, { paths, fill: `${stroke}cc`, width: 0 }, false);
    } else {
      const style = {
        stroke,
        width: 1.5,
        points: {
          show: false,
          fill: stroke,
          filter: () => (shape === "steps" ? null : isolated(values)),
        },
        ...(shape === "area" && { fill: `${stroke}22` }),
        ...(shape === "dashes" && { dash: [6, 5] }),
      };
      add(values, style, shape === "steps");
    }
  }
  if (series.length === 0) add([], {}, false);
  return { data: data as uPlot.AlignedData, series, bands };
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
}) {
  const { step, index, unit } = props;
  if (!step) return <>Not observed</>;
  const value = ({ values, interval }: Trace) => {
    const [low, high] = [interval?.low[index], interval?.high[index]];
    const bounds = high ? ` (${known(low, unit)} to ${unit(high)})` : "";
    return known(values[index], unit) + bounds;
  };
  const marks = props.marks.filter(({ time }) => step.from <= time && time < step.to);
  return (
    <>
      <h3>{span(step, zone())}</h3>
      {step.gap ? (
        "Not observed"
      ) : (
        <Facts facts={props.traces.map((trace) => [trace.label, value(trace)])} />
      )}
      {marks.length > 0 && <p>{[...new Set(marks.map(({ label }) => label))].join(", ")}</p>}
    </>
  );
}
