import uPlot from "uplot";
import { tick } from "../format/time";
import { ROUND_STEPS, type Range } from "../state/range";
import { colour } from "./colour";
import type { Host } from "./host";
import { across, axis, DRAG_PX, painter } from "./plot";

/** The same for every chart, so that their times line up. */
const Y_AXIS_PX = 72;

const LABEL_STEPS = [...ROUND_STEPS, ...[2, 7, 30, 90, 365, 3650].map((days) => days * 86_400_000)];

interface Parts {
  host: Host;
  /** Stretches that nobody observed. */
  gaps?: Range[];
  y: uPlot.Scale;
  yAxis: uPlot.Axis;
  paint: Parameters<typeof painter>[0];
}

/** What all charts over time share: the axis, a common cursor, hatched gaps, and drag to zoom. */
export function overTime({ host, gaps = [], y, yAxis, paint }: Parts) {
  const { range, zone, zoomTo } = host;
  const zoom = (plot: uPlot) => {
    const { left, width } = plot.select;
    if (width < DRAG_PX) return;
    zoomTo({ from: plot.posToVal(left, "x"), to: plot.posToVal(left + width, "x") });
  };
  return {
    ms: 1,
    tzDate: (time) => (zone === "utc" ? uPlot.tzDate(new Date(time), "Etc/UTC") : new Date(time)),
    padding: [8, 26, 0, 0],
    scales: { x: { time: true, range: () => [range.from, range.to] }, y },
    axes: [
      axis({
        size: 24,
        space: labelRoom(range),
        incrs: LABEL_STEPS,
        values: (_plot, times, _axis, _space, spacing) =>
          times.map((time) => tick(time, spacing, zone)),
      }),
      axis({ size: Y_AXIS_PX, ...yAxis }),
    ],
    cursor: {
      y: false,
      points: { show: false },
      drag: { setScale: false, dist: DRAG_PX },
      sync: {
        key: "time",
        filters: { pub: (type) => type === "mousemove" || type === "mouseleave" },
      },
    },
    series: [{}, { paths: () => null, points: { show: false } }],
    hooks: { setSelect: [zoom], drawClear: [hatch(gaps)], draw: [painter(paint)] },
  } satisfies Partial<uPlot.Options>;
}

/** uPlot draws only the axes and the cursor, and needs no more data than this for them. */
export const noData = ({ from, to }: Range): uPlot.AlignedData => [
  [from, to],
  [0, 0],
];

/** Labels are longer where they carry milliseconds or a date. */
function labelRoom({ from, to }: Range): number {
  return to - from < 20_000 || to - from > 12 * 3600_000 ? 96 : 66;
}

function hatch(gaps: Range[]) {
  return painter((plot, context) => {
    const { left, top, width, height } = plot.bbox;
    context.beginPath();
    for (const { from, to } of gaps) {
      const [x, length] = across(plot, from, to);
      context.rect(x, top, length, height);
    }
    context.clip();
    context.beginPath();
    for (let x = left - height; x < left + width; x += 7 * devicePixelRatio) {
      context.moveTo(x, top + height);
      context.lineTo(x + height, top);
    }
    context.strokeStyle = colour("border");
    context.lineWidth = devicePixelRatio;
    context.stroke();
  });
}
