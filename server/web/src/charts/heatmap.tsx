import type { TimeSeries } from "../api/types";
import { span } from "../format/time";
import { duration, plural } from "../format/units";
import { colour } from "./colour";
import { useHost } from "./host";
import { across, Plot } from "./plot";
import { gapsIn, middles, pointsOf, stepAt, stepsOf } from "./steps";
import { noData, overTime } from "./time-axis";

/** Events by time and duration. The y axis is log2 of nanoseconds, so each bucket is 1 high. */
export function Heatmap({ answer }: { answer: TimeSeries }) {
  const host = useHost();
  const { range } = host;
  const steps = stepsOf([answer]);
  const cells = pointsOf(answer).flatMap(({ histogram = [], detail }, step) => {
    const began = histogram.map(({ max_ns, count }) => ({ step, top: Math.log2(max_ns), count }));
    // A pause is counted where it began, but is drawn for as long as it lasted.
    const top = Math.ceil(Math.log2(detail?.max_ns ?? 0));
    const goesOn = top > 0 && began.every((cell) => cell.top < top);
    return goesOn ? [...began, { step, top, count: 0 }] : began;
  });
  const tops = cells.map(({ top }) => top);
  const [low, high] = [Math.min(...tops) - 2, Math.max(...tops) + 1];
  const most = Math.max(...cells.map(({ count }) => count));
  const rounds = Array.from({ length: 13 }, (_, power) => Math.log2(10 ** power));
  const options = overTime({
    host,
    gaps: gapsIn(range, steps),
    y: { range: () => [low, high] },
    yAxis: {
      splits: () => rounds.filter((y) => low <= y && y <= high),
      values: (_plot, values) => values.map((y) => duration(2 ** y)),
    },
    paint: (plot, context) => {
      context.fillStyle = colour("red");
      for (const { step, top, count } of cells) {
        const [left, width] = across(plot, steps[step]!.from, steps[step]!.to);
        const [y, bottom] = [top, top - 1].map((y) => Math.round(plot.valToPos(y, "y", true)));
        // One long pause matters most, so the faintest cell is still plain to see.
        context.globalAlpha = 0.35 + (0.65 * Math.log(count || 1)) / Math.log(Math.max(most, 2));
        context.fillRect(left, y!, width - 1, bottom! - y! - 1);
      }
    },
  });
  const explain = (time: number, y: number) => {
    const [index, top] = [stepAt(steps, time), Math.ceil(y)];
    const step = steps[index];
    if (!step || step.gap) return "Not observed";
    const cell = cells.find((cell) => cell.step === index && cell.top === top);
    const what = cell?.count === 0 ? "Still within a pause" : plural(cell?.count ?? 0, "pause");
    return (
      <>
        <h3>{span(step, host.zone)}</h3>
        {what} of {duration(2 ** (top - 1))} to {duration(2 ** top)}
      </>
    );
  };
  const pick = (time: number) => {
    const step = steps[stepAt(steps, time)];
    if (step) host.listEvents?.(step, ["pause"]);
  };
  return (
    <>
      <Plot
        label={`Heatmap of ${plural(
          cells.reduce((sum, { count }) => sum + count, 0),
          "pause",
        )}`}
        height={220}
        options={options}
        data={noData(range)}
        explain={explain}
        onPick={pick}
        stops={middles(steps)}
      />
      <div class="legend">
        <span>
          1 <i class="ramp heat" /> {plural(most, "pause")} in{" "}
          {duration(answer.resolution_ms * 1e6)}
        </span>
      </div>
    </>
  );
}
