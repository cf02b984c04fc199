// The charts over time that several views share.
import { all, useQuery, useSeries } from "../api/query";
import type { Measure } from "../api/types";
import { counterRates, knownMeasure, pointsOf, stepsOf, type Trace } from "../charts/steps";
import { TimeChart, type Mark } from "../charts/time-chart";
import { allocationTrace, gaugeTraces, kindsOf, longestTraces, type Gauge } from "../charts/traces";
import { bytes, duration, MEASURES, percent, perSecond } from "../format/units";
import { describeKind } from "../parts/kinds";
import { useNone } from "../parts/nothing";
import { Panel } from "../parts/panel";
import { hasOmissions } from "../parts/warnings";
import { counterStep, type Range } from "../state/range";
import { useScope } from "../state/scope";

export interface LaneProps {
  marks?: Mark[];
  picked?: Range;
  height?: number;
}

const THROTTLED = "container_cpu_throttled_ns";

/** Objects a second with their interval, or bytes where any sizes are unknown. */
export function AllocationLane({
  measure,
  brief,
  ...lane
}: LaneProps & { measure: Measure; brief?: boolean }) {
  const query = useSeries(["bytes"]);
  const idle = useNone("No allocation samples in this range");
  const shown = knownMeasure(query.data?.[0], measure);
  return (
    <Panel
      title="Allocation rate"
      hint={`${shown} a second for one instance`}
      class="lane"
      query={query}
      brief={brief}
    >
      {(answers) => (
        <TimeChart
          {...lane}
          label="Allocation rate"
          steps={stepsOf(answers)}
          traces={[allocationTrace(answers[0], shown)]}
          unit={perSecond(MEASURES[shown])}
          binary={shown === "bytes"}
          omissions={hasOmissions(answers)}
          idle={idle}
        />
      )}
    </Panel>
  );
}

/** The longest event of each step, for kinds that hold threads up. */
export function LongestLane({
  title,
  metrics,
  brief,
  ...lane
}: LaneProps & { brief?: boolean; title: string; metrics: string[] }) {
  const query = useSeries(metrics);
  const idle = useNone("None in this range");
  return (
    <Panel title={title} hint="the longest in each step" class="lane" query={query} brief={brief}>
      {(answers) => (
        <TimeChart
          {...lane}
          label={title}
          steps={stepsOf(answers)}
          traces={longestTraces(answers)}
          kinds={kindsOf(answers)}
          unit={duration}
          omissions={hasOmissions(answers)}
          idle={idle}
        />
      )}
    </Panel>
  );
}

/** Shown only where the source measures it, since a flat line would claim that there was none. */
export function ThrottlingLane(lane: LaneProps) {
  const counters = useQuery("counters", { name: THROTTLED });
  const step = counterStep(useScope().step);
  const measured = Boolean(counters.data?.counters.length);
  const query = all(counters, useSeries(measured ? [THROTTLED] : [], { step }));
  if (!measured && !query.error) return null;
  return (
    <Panel
      title="CPU throttling"
      hint="time held back by the container's quota"
      class="lane"
      query={query}
    >
      {([{ counters }, answers]) => {
        const values = counterRates(pointsOf(answers[0])).map((ns) => ns && ns / 1e9);
        const trace: Trace = { label: "Throttled", colour: "yellow", shape: "bars", values };
        return (
          <TimeChart
            {...lane}
            label="CPU throttling"
            steps={stepsOf(answers)}
            traces={[trace]}
            unit={percent}
            idle={counters.some(({ readings }) => readings) ? undefined : "Not read in this range"}
          />
        );
      }}
    </Panel>
  );
}

export function MemoryLane({
  gauges,
  title,
  marks = [],
  ...lane
}: LaneProps & { title: string; gauges: Gauge[] }) {
  const { instances } = useScope();
  const query = all(useSeries(gauges.map(({ name }) => name)), useSeries(["trims"]));
  const hint = instances > 1 ? "the mean of the instances" : undefined;
  return (
    <Panel title={title} hint={hint} class="lane" query={query}>
      {([answers, [trims]]) => {
        const trimmed = pointsOf(trims)
          .filter(({ histogram }) => histogram?.length)
          .map(({ time }) => ({ ...describeKind("trim"), time: Date.parse(time) }));
        return (
          <TimeChart
            {...lane}
            label={title}
            steps={stepsOf([...answers, trims!])}
            traces={gaugeTraces(answers, gauges)}
            unit={bytes}
            marks={[...trimmed, ...marks]}
            idle="No memory readings in this range"
          />
        );
      }}
    </Panel>
  );
}
