import { useContext } from "preact/hooks";
import { MOST_ROWS, all, useQuery, useSeries } from "../api/query";
import type { Point, Service, TimeSeries } from "../api/types";
import { knownMeasure, longest, rates, stepsOf, type Value, type Trace } from "../charts/steps";
import { TimeChart } from "../charts/time-chart";
import {
  bytes,
  count,
  duration,
  known,
  MEASURES,
  percent,
  perSecond,
  UNKNOWN,
  whole,
  type Unit,
} from "../format/units";
import { Ago, isRecent, Lost } from "../parts/health";
import { Link } from "../parts/link";
import { Panel } from "../parts/panel";
import { MoreRows, rowLimit, Table } from "../parts/table";
import { Badge } from "../parts/text";
import { hasOmissions } from "../parts/warnings";
import { roundStep } from "../state/range";
import { Refresh, useScope } from "../state/scope";
import { Findings } from "./findings";

const HOUR = 3_600_000;
const COLOURS = ["blue", "orange", "teal", "purple", "green", "pink", "yellow", "red", "grey"];

export function Overview() {
  const { filter, range } = useScope();
  const group = filter.service ? "instance" : "service";
  // Steps of an hour are read from the hour roll-ups, which for a fleet's day is far quicker.
  const isAboutADay = range.to - range.from > 15 * HOUR && range.to - range.from <= 30 * HOUR;
  const step = roundStep(range, isAboutADay ? 30 : 60);
  const params = { group_by: group, limit: COLOURS.length, step };
  const [allocated, pauses] = [useSeries(["bytes"], params), useSeries(["gc_pauses"], params)];
  const measure = knownMeasure(allocated.data?.[0], "objects");

  return (
    <>
      <Panel
        title="Allocation rate"
        hint={`${measure} a second, by ${group}`}
        class="half"
        query={allocated}
        brief
      >
        {([answer]) => (
          <Trend
            answer={answer!}
            values={(points) => rates(points, measure, "estimate")}
            unit={perSecond(MEASURES[measure])}
            binary={measure === "bytes"}
          />
        )}
      </Panel>
      <Panel title="Longest GC pause" hint={`by ${group}`} class="half" query={pauses} brief>
        {([answer]) => <Trend answer={answer!} values={longest} unit={duration} />}
      </Panel>
      <Services />
      <Findings />
    </>
  );
}

interface TrendProps {
  answer: TimeSeries;
  values: (points: Point[]) => Value[];
  unit: Unit;
  binary?: boolean;
}

function Trend({ answer, values, ...scale }: TrendProps) {
  const traces = answer.series.map(({ key, points }, i): Trace => {
    return { label: key, colour: COLOURS[i]!, shape: "steps", values: values(points) };
  });
  return (
    <>
      <TimeChart
        label={answer.metric}
        steps={stepsOf([answer])}
        traces={traces}
        height={150}
        omissions={hasOmissions(answer)}
        {...scale}
      />
      {answer.omitted_series > 0 && (
        <p class="footnote">The first by name; {whole(answer.omitted_series)} more are left out.</p>
      )}
    </>
  );
}

function Services() {
  const { now } = useContext(Refresh);
  const byService = { group_by: "service", limit: MOST_ROWS };
  const query = all(
    // Services outside the range are listed too, or an old recording could not be found.
    useQuery("services", { from: undefined, to: undefined, limit: rowLimit("service_rows", 12) }),
    useQuery("allocations", byService),
    useQuery("gc/pauses", byService),
    useQuery("locks", byService),
  );
  return (
    <Panel title="Services" hint="rates are for one instance" query={query} brief>
      {([{ services, omitted_rows }, allocations, pauses, locks]) => {
        const of = <Row extends { key: string }>({ rows }: { rows: Row[] }, { name }: Service) =>
          rows.find(({ key }) => key === name);
        const objects = (service: Service) => {
          const row = of(allocations, service);
          const { per_second, low, high, estimate } = row?.objects ?? {};
          if (row && row.sized_share < 1) return <span class="muted">sizes unknown</span>;
          if (!per_second || !estimate) return UNKNOWN;
          return (
            <>
              <b>{count(per_second)}</b>{" "}
              <small>±{percent(Number(((high! - low!) / 2 / estimate).toPrecision(2)))}</small>
            </>
          );
        };
        const status = ({ last_seen }: Service) =>
          isRecent(last_seen, now) ? (
            <Badge tone="good">Reporting</Badge>
          ) : (
            <Badge tone="neutral">Not reporting</Badge>
          );
        return (
          <>
            <Table
              rows={services}
              columns={[
                {
                  title: "Service",
                  kind: "name",
                  cell: ({ name }) => <Link to={{ view: "timeline", service: name }}>{name}</Link>,
                },
                { title: "Health", kind: "text", cell: status },
                { title: "Last seen", cell: (service) => <Ago time={service.last_seen} /> },
                {
                  title: "Instances",
                  cell: ({ name, instances }) => (
                    <Link to={{ view: "instances", service: name }}>{whole(instances)}</Link>
                  ),
                },
                { title: "Objects/s", cell: objects },
                {
                  title: "Bytes/s",
                  cell: (service) => known(of(allocations, service)?.bytes.per_second, bytes),
                },
                {
                  title: "P99 pause",
                  cell: (service) => known(of(pauses, service)?.p99_ns, duration),
                },
                {
                  title: "Worst pause",
                  cell: (service) => known(of(pauses, service)?.max_ns, duration),
                },
                {
                  title: "Lock wait",
                  hint: "Time that threads waited, in each second",
                  cell: (service) =>
                    known(of(locks, service)?.time_share, (share) => `${duration(share * 1e9)}/s`),
                },
                { title: "Lost data", cell: (service) => <Lost {...service} /> },
              ]}
            />
            <MoreRows name="service_rows" shown={services.length} omitted={omitted_rows} />
          </>
        );
      }}
    </Panel>
  );
}
