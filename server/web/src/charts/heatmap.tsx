import type { TimeSeries } from "../api/types";
import { span } from "../format/time";
import { duration, plural } from "../format/units";
import { useScope } from "../state/scope";
import { colour } from "../state/theme";
import { zone } from "../state/url";
import { across, Plot } from "./plot";
import { gapsIn, middles, pointsOf, stepAt, stepsOf } from "./steps";
import { overTime } from "./time-axis";
import { listEvents } from "./time-chart";

/** Events by time and duration. The y axis is log2 of nanoseconds, so each bucket is 1 high. */
export function Heatmap({ answer }: { answer: TimeSeries }) {
  const { range } = useScope();
  const steps = stepsOf([answer]);
  const cells = pointsOf(answer).flatMap(({ histogram = [] }, step) =>
    histogram.map(({ max_ns, count }) => ({ step, top: Math.log2(max_ns), count })),
  );
  const tops = cells.map(({ top }) => top);
  const [low, high] = [Math.min(...tops) - 2, Math.max(...tops) + 1];
  const most = Math.max(...cells.map(({ count }) => count));
  const rounds = Array.from({ length: 13 }, (_, power) => Math.log2(10 ** power));
  const options = overTime({
    range,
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
        context.globalAlpha = 0.35 + (0.65 * Math.log(count)) / Math.log(Math.max(most, 2));
        context.fillRect(left, y!, width - 1, bottom! - y! - 1);
      }
    },
  });
  const explain = (time: number, y: number) => {
    const [index, top] = [stepAt(steps, time), Math.ceil(y)];
    const step = steps[index];
    if (!step || step.gap) return "Not observed";
    const count = cells.find((cell) => cell.step === index && cell.top === top)?.count ?? 0;
    return (
      <>
        <h3>{span(step, zone())}</h3>
        {plural(count, "pause")} of {duration(2 ** (top - 1))} to {duration(2 ** top)}
      </>
    );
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
        data={[
          [range.from, range.to],
          [low, high],
        ]}
        explain={explain}
        onPick={(time) => listEvents(steps[stepAt(steps, time)])}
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
