import { useContext } from "preact/hooks";
import { all, useQuery, useSeries } from "../api/query";
import type { Service } from "../api/types";
import { longest, stepsOf } from "../charts/steps";
import { TimeChart, type Trace } from "../charts/time-chart";
import { bytes, count, duration, known, percent, perSecond, UNKNOWN, whole } from "../format/units";
import { Ago, isRecent, Lost } from "../parts/health";
import { Link } from "../parts/link";
import { Panel } from "../parts/panel";
import { MoreRows, rowLimit, Table } from "../parts/table";
import { Badge } from "../parts/text";
import { roundStep } from "../state/range";
import { Refresh, useScope } from "../state/scope";
import { Findings } from "./findings";

const COLOURS = ["blue", "orange", "teal", "purple", "green", "pink", "yellow", "red", "grey"];

export function Overview() {
  return (
    <>
      <Trend title="Bytes allocated" metric="bytes" />
      <Trend title="Longest GC pause" metric="gc_pauses" />
      <Services />
      <Findings />
    </>
  );
}

function Trend({ title, metric }: { title: string; metric: "bytes" | "gc_pauses" }) {
  const { filter, range } = useScope();
  const group = filter.service ? "instance" : "service";
  const query = useSeries([metric], {
    group_by: group,
    limit: COLOURS.length,
    step: roundStep(range, 60),
  });
  const isRate = metric === "bytes";
  return (
    <Panel title={title} hint={`by ${group}`} class="half" query={query} brief>
      {(answers) => {
        const { series, omitted_series } = answers[0]!;
        const traces = series.map(({ key, points }, i): Trace => {
          const values = isRate ? points.map(({ value }) => value) : longest(points);
          return { label: key, colour: COLOURS[i]!, shape: "steps", values };
        });
        return (
          <>
            <TimeChart
              label={title}
              steps={stepsOf(answers)}
              traces={traces}
              unit={isRate ? perSecond(bytes) : duration}
              binary={isRate}
              height={150}
            />
            {omitted_series > 0 && (
              <p class="footnote">The first by name; {whole(omitted_series)} more are left out.</p>
            )}
          </>
        );
      }}
    </Panel>
  );
}

function Services() {
  const { now } = useContext(Refresh);
  const byService = { group_by: "service", limit: 10_000 };
  const query = all(
    // Services outside the range are listed too, or an old recording could not be found.
    useQuery("services", { from: undefined, to: undefined, limit: rowLimit("service_rows", 25) }),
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
