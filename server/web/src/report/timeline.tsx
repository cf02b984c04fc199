import { useState } from "preact/hooks";
import type { TimeSeries } from "../api/types";
import { InHost } from "../charts/host";
import { stepsOf, type Trace } from "../charts/steps";
import { TimeChart } from "../charts/time-chart";
import { allocationTrace, GAUGES, gaugeTraces, longestTraces } from "../charts/traces";
import { bytes, duration, perSecond, type Unit } from "../format/units";
import { hasOmissions } from "../parts/warnings";
import type { Range } from "../state/range";

export type SeriesAnswers = Partial<Record<string, TimeSeries | null>>;

interface Lane {
  title: string;
  answers: TimeSeries[];
  traces: Trace[];
  unit: Unit;
  binary?: boolean;
}

/** Allocation, delays and the heap on one axis. Zooming stretches the steps that the file holds. */
export function Timeline({ answers }: { answers: SeriesAnswers }) {
  const [zoomed, zoomTo] = useState<Range>();
  const lanes = lanesOf(answers).filter(({ answers }) => answers.length > 0);
  const drawn = lanes.flatMap(({ answers }) => answers);
  if (drawn.length === 0) return null;
  // Each answer widens the range to its own steps, so the part that they all share is the nearest
  // to the range that was asked for.
  const range = zoomed ?? {
    from: Math.max(...drawn.map(({ from }) => Date.parse(from!))),
    to: Math.min(...drawn.map(({ to }) => Date.parse(to!))),
  };
  return (
    <InHost.Provider value={{ range, zone: "utc", zoomTo }}>
      <section aria-label="Timeline">
        <h2>Timeline</h2>
        <p class="flame-status">
          Drag to zoom. Hatching is time that was not recorded.
          {zoomed && <button onClick={() => zoomTo(undefined)}>Reset zoom</button>}
        </p>
        {lanes.map(({ title, answers, ...chart }) => (
          <section key={title} aria-label={title}>
            <h3>{title}</h3>
            <TimeChart
              {...chart}
              label={title}
              steps={stepsOf(answers)}
              omissions={hasOmissions(answers)}
              height={130}
            />
          </section>
        ))}
      </section>
    </InHost.Provider>
  );
}

function lanesOf(all: SeriesAnswers): Lane[] {
  const given = (...metrics: string[]) =>
    metrics.flatMap((metric) => (all[metric]?.series[0]?.points.length ? [all[metric]] : []));
  const delays = (title: string, ...metrics: string[]): Lane => {
    const answers = given(...metrics);
    return { title, answers, traces: longestTraces(answers), unit: duration };
  };
  const [allocated, heap] = [given("bytes"), given(GAUGES.used.name, GAUGES.live.name)];
  return [
    {
      title: "Allocation rate",
      answers: allocated,
      traces: [allocationTrace(allocated[0], "bytes")],
      unit: perSecond(bytes),
      binary: true,
    },
    delays("Every thread stopped", "gc_pauses", "safepoints"),
    delays("One thread waited", "gc_stalls", "lock_wait"),
    {
      title: "Heap",
      answers: heap,
      traces: gaugeTraces(heap, [GAUGES.used, GAUGES.live]),
      unit: bytes,
    },
  ];
}
