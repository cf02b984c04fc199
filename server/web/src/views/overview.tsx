import { MOST_ROWS, all, useQuery, useSeries, useSeriesOf, type Query } from "../api/query";
import type { Point, TimeSeries } from "../api/types";
import { knownMeasure, longest, rates, stepsOf, type Value, type Trace } from "../charts/steps";
import { TimeChart } from "../charts/time-chart";
import { COLOURS } from "../charts/traces";
import { duration, MEASURES, perSecond, whole, type Unit } from "../format/units";
import { Panel } from "../parts/panel";
import { hasOmissions } from "../parts/warnings";
import { roundStep } from "../state/range";
import { useScope } from "../state/scope";
import { Findings } from "./findings";
import { Services } from "./services";

const HOUR = 3_600_000;

export function Overview() {
  const group = useScope().filter.service ? "instance" : "service";
  const grouped = { group_by: group, limit: MOST_ROWS };
  const [allocations, pauses] = [useQuery("allocations", grouped), useQuery("gc/pauses", grouped)];
  const measure = (allocations.data?.total.sized_share ?? 1) === 1 ? "objects" : "bytes";
  const allocated = useLargest("bytes", group, allocations, (row) => row[measure]?.per_second ?? 0);
  const paused = useLargest("gc_pauses", group, pauses, (row) => row.max_ns);
  const shown = knownMeasure(allocated.data?.[0][0], measure);
  return (
    <>
      <Panel
        title="Allocation rate"
        hint={`${shown} a second, by ${group}`}
        class="half"
        query={allocated}
        brief
      >
        {(data) => (
          <Trend
            label="Allocation rate"
            data={data}
            values={(points) => rates(points, shown, "estimate")}
            unit={perSecond(MEASURES[shown])}
            binary={shown === "bytes"}
          />
        )}
      </Panel>
      <Panel title="Longest GC pause" hint={`by ${group}`} class="half" query={paused} brief>
        {(data) => (
          <Trend
            label="Longest GC pause"
            data={data}
            values={longest}
            unit={duration}
            kinds={["pause"]}
          />
        )}
      </Panel>
      <Services allocations={allocations} pauses={pauses} />
      <Findings />
    </>
  );
}

/** Some series, and how many there are in all. */
type Largest = [answers: TimeSeries[], groups: number];

/** A series for each group. Where there are too many, the summary says which are the largest. */
function useLargest<Row extends { key: string }>(
  metric: string,
  group: string,
  summary: Query<{ rows: Row[] }>,
  size: (row: Row) => number,
): Query<Largest> {
  const { range } = useScope();
  // Steps of an hour are read from the hour roll-ups, which for a fleet's day is far quicker.
  const isAboutADay = range.to - range.from > 15 * HOUR && range.to - range.from <= 30 * HOUR;
  const params = { group_by: group, step: roundStep(range, isAboutADay ? 30 : 60) };
  const first = useSeries([metric], { ...params, limit: COLOURS.length });
  const omitted = first.data?.[0]?.omitted_series ?? 0;
  const ranked = omitted ? (summary.data?.rows.toSorted((a, b) => size(b) - size(a)) ?? []) : [];
  // Sorted by name, so that a change of rank neither swaps colours nor causes a new query.
  const keys = ranked
    .slice(0, COLOURS.length)
    .map(({ key }) => key)
    .sort();
  const chosen = useSeriesOf(keys.map((key) => ({ ...params, metric, [group]: key })));
  const query = omitted && !first.error ? all(summary, chosen) : undefined;
  const answers = keys.length ? chosen.data : query && !summary.data ? undefined : first.data;
  const groups = omitted + (first.data?.[0]?.series.length ?? 0);
  return { ...(query ?? first), data: answers && [answers, groups] };
}

interface TrendProps {
  label: string;
  data: Largest;
  values: (points: Point[]) => Value[];
  unit: Unit;
  binary?: boolean;
  kinds?: string[];
}

function Trend({ data: [answers, groups], values, ...chart }: TrendProps) {
  const traces = answers
    .flatMap(({ series }) => series)
    .map(({ key, points }, i): Trace => {
      return { label: key, colour: COLOURS[i]!, shape: "steps", values: values(points) };
    });
  return (
    <>
      <TimeChart
        steps={stepsOf(answers)}
        traces={traces}
        height={150}
        omissions={hasOmissions(answers)}
        {...chart}
      />
      {groups > traces.length && (
        <p class="footnote">
          The largest {traces.length} of {whole(groups)}.
        </p>
      )}
    </>
  );
}
