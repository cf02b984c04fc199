// Draws traces. Every value but a point covers its whole step, so that the last before a gap is not lost.
import type uPlot from "uplot";
import { colour } from "./colour";
import { across } from "./plot";
import { runsOf, type Step, type Trace, type Value } from "./steps";

type Corner = [x: number, y: number];

export function paintTrace(
  plot: uPlot,
  context: CanvasRenderingContext2D,
  steps: Step[],
  trace: Trace,
): void {
  const { shape, values, interval, colour: name } = trace;
  const stroke = colour(name);
  if (shape === "bars") {
    context.fillStyle = `${stroke}cc`;
    return paintBars(plot, context, steps, values);
  }
  context.strokeStyle = stroke;
  context.lineWidth = 1.5 * devicePixelRatio;
  context.lineJoin = "round";
  context.setLineDash(shape === "dashes" ? [6, 5].map((px) => px * devicePixelRatio) : []);
  for (const run of runsOf(values)) {
    const outline = (values: Value[]) => corners(plot, steps, run, { ...trace, values });
    const line = outline(values);
    if (interval) {
      context.fillStyle = `${stroke}38`;
      context.fill(through([...outline(interval.high), ...outline(interval.low).reverse()]));
    }
    if (shape === "area") {
      const floor = plot.valToPos(0, "y", true);
      context.fillStyle = `${stroke}22`;
      context.fill(through([...line, [line.at(-1)![0], floor], [line[0]![0], floor]]));
    }
    context.stroke(through(line));
    if (shape === "points") paintDots(context, line, stroke);
  }
}

function paintDots(context: CanvasRenderingContext2D, centres: Corner[], fill: string) {
  context.fillStyle = fill;
  for (const [x, y] of centres) {
    context.beginPath();
    context.arc(x, y, 3 * devicePixelRatio, 0, 2 * Math.PI);
    context.fill();
  }
}

/**
 * A long event gives the same value to every step that it runs through, so equal neighbours are
 * drawn as one bar, with no gap.
 */
function paintBars(plot: uPlot, context: CanvasRenderingContext2D, steps: Step[], values: Value[]) {
  const floor = plot.valToPos(0, "y", true);
  for (const [i, { from, to }] of steps.entries()) {
    const value = values[i];
    if (!value) continue;
    const [left, width] = across(plot, from, to);
    const gap = values[i + 1] === value ? 0 : Math.floor(width * 0.15);
    const height = Math.max(floor - plot.valToPos(value, "y", true), devicePixelRatio);
    context.fillRect(left, floor - height, width - gap, height);
  }
}

function corners(plot: uPlot, steps: Step[], run: number[], { shape, values, turns }: Trace) {
  return run.flatMap((index, place): Corner[] => {
    const [left, width] = across(plot, steps[index]!.from, steps[index]!.to);
    const ys = (turns?.[index] ?? [values[index] ?? 0]).map((y) => plot.valToPos(y, "y", true));
    if (shape === "points") return [[middleInSight(plot, left, width), ys[0]!]];
    const line = ys.map((y): Corner => [left + width / 2, y]);
    if (shape === "steps" || place === 0) line.unshift([left, ys[0]!]);
    if (shape === "steps" || place === run.length - 1) line.push([left + width, ys.at(-1)!]);
    return line;
  });
}

/** A range can end early in its last step, whose middle is then off the chart. */
function middleInSight({ bbox }: uPlot, left: number, width: number): number {
  return (Math.max(left, bbox.left) + Math.min(left + width, bbox.left + bbox.width)) / 2;
}

function through(corners: Corner[]): Path2D {
  const path = new Path2D();
  for (const corner of corners) path.lineTo(...corner);
  return path;
}
