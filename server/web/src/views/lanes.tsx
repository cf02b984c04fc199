// The charts over time that several views share.
import { all, useQuery, useSeries } from "../api/query";
import type { Measure, TimeSeries } from "../api/types";
import {
  knownMeasure,
  levels,
  longest,
  pointsOf,
  rates,
  stepsOf,
  type Trace,
} from "../charts/steps";
import { TimeChart, type Mark } from "../charts/time-chart";
import { bytes, duration, MEASURES, percent, perSecond } from "../format/units";
import { describeKind } from "../parts/events";
import { Panel } from "../parts/panel";
import { hasOmissions } from "../parts/warnings";
import type { Range } from "../state/range";
import { useScope } from "../state/scope";

export interface LaneProps {
  marks?: Mark[];
  picked?: Range;
  height?: number;
}

export type Gauge = [name: string, label: string, colour: string, shape?: Trace["shape"]];

const THROTTLED = "container_cpu_throttled_ns";

export const MEMORY_GAUGES: Gauge[] = [
  ["rss_bytes", "RSS", "purple"],
  ["heap_used_bytes", "Heap used", "blue", "area"],
  ["heap_live_bytes", "Heap live", "teal"],
  ["container_memory_bytes", "Container", "pink"],
  ["container_memory_limit_bytes", "Memory limit", "red", "dashes"],
];

/** Objects a second with their interval, or bytes where any sizes are unknown. */
export function AllocationLane({
  measure,
  brief,
  ...lane
}: LaneProps & { measure: Measure; brief?: boolean }) {
  const query = useSeries(["bytes"]);
  const shown = knownMeasure(query.data?.[0], measure);
  return (
    <Panel
      title="Allocation rate"
      hint={`${shown} a second for one instance`}
      class="lane"
      query={query}
      brief={brief}
    >
      {(answers) => {
        const points = pointsOf(answers[0]);
        const trace: Trace = {
          label: `${shown === "bytes" ? "Bytes" : "Objects"}, with 95% interval`,
          colour: "blue",
          shape: "steps",
          values: rates(points, shown, "estimate"),
          interval: { low: rates(points, shown, "low"), high: rates(points, shown, "high") },
        };
        return (
          <TimeChart
            {...lane}
            label="Allocation rate"
            steps={stepsOf(answers)}
            traces={[trace]}
            unit={perSecond(MEASURES[shown])}
            binary={shown === "bytes"}
            omissions={hasOmissions(answers)}
            idle="No allocation samples in this range"
          />
        );
      }}
    </Panel>
  );
}

/** The longest event of each step, for kinds that hold threads up. */
export function LongestLane({
  title,
  kinds,
  brief,
  ...lane
}: LaneProps & { brief?: boolean; title: string; kinds: Record<string, string> }) {
  const query = useSeries(Object.keys(kinds));
  return (
    <Panel title={title} hint="the longest in each step" class="lane" query={query} brief={brief}>
      {(answers) => {
        const traces = answers.map((answer): Trace => {
          return {
            ...describeKind(kinds[answer.metric]!),
            shape: "bars",
            values: longest(pointsOf(answer)),
          };
        });
        // The lower bars are drawn last, so that they are not hidden.
        const sum = ({ values }: Trace) =>
          values.reduce<number>((sum, value) => sum + (value ?? 0), 0);
        const shown = [toSafepoint(answers), ...traces].filter(sum).sort((a, b) => sum(b) - sum(a));
        return (
          <TimeChart
            {...lane}
            label={title}
            steps={stepsOf(answers)}
            traces={shown}
            unit={duration}
            omissions={hasOmissions(answers)}
          />
        );
      }}
    </Panel>
  );
}

/** Threads that have stopped wait for the slowest, which can take far longer than the pause. */
function toSafepoint(answers: TimeSeries[]): Trace {
  const values = pointsOf(answers[0]).map((_, i) =>
    Math.max(
      ...answers.map((answer) => pointsOf(answer)[i]?.detail?.max_time_to_safepoint_ns ?? 0),
    ),
  );
  return { label: "Time to safepoint", colour: "grey", shape: "bars", values };
}

/** Shown only where the source measures it, since a flat line would claim that there was none. */
export function ThrottlingLane(lane: LaneProps) {
  const counters = useQuery("counters", { name: THROTTLED });
  const measured = Boolean(counters.data?.counters.length);
  const query = all(counters, useSeries(measured ? [THROTTLED] : []));
  if (!measured && !query.error) return null;
  return (
    <Panel
      title="CPU throttling"
      hint="time held back by the container's quota"
      class="lane"
      query={query}
    >
      {([, answers]) => {
        const values = levels(pointsOf(answers[0])).map((ns) => ns && ns / 1e9);
        const trace: Trace = { label: "Throttled", colour: "yellow", shape: "bars", values };
        return (
          <TimeChart
            {...lane}
            label="CPU throttling"
            steps={stepsOf(answers)}
            traces={[trace]}
            unit={percent}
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
  const query = all(useSeries(gauges.map(([name]) => name)), useSeries(["trims"]));
  const hint = instances > 1 ? "the mean of the instances" : undefined;
  return (
    <Panel title={title} hint={hint} class="lane" query={query}>
      {([answers, [trims]]) => {
        const traces = gauges.flatMap(([name, label, colour, shape = "line"]): Trace[] => {
          const values = levels(pointsOf(answers.find(({ metric }) => metric === name)));
          return values.some((value) => value != null) ? [{ label, colour, shape, values }] : [];
        });
        const trimmed = pointsOf(trims)
          .filter(({ detail }) => detail?.count)
          .map(({ time }) => ({ ...describeKind("trim"), time: Date.parse(time) }));
        return (
          <TimeChart
            {...lane}
            label={title}
            steps={stepsOf([...answers, trims!])}
            traces={traces}
            unit={bytes}
            marks={[...trimmed, ...marks]}
            idle="No memory readings in this range"
          />
        );
      }}
    </Panel>
  );
}
