import type { ComponentChildren } from "preact";
import { useContext } from "preact/hooks";
import { MOST_ROWS, all, useQuery, type Query } from "../api/query";
import type { Allocations, DurationRow, Instance, Service, Summary } from "../api/types";
import { bytes, count, duration, known, percent, UNKNOWN, whole } from "../format/units";
import { Ago, Health, health, Lost } from "../parts/health";
import { Link } from "../parts/link";
import { Panel } from "../parts/panel";
import { MoreRows, rowLimit, Table } from "../parts/table";
import { Badge } from "../parts/text";
import { Refresh, useScope } from "../state/scope";
import { overlaps, storedRange } from "../state/range";

/** These are by service, or where there is only one service, by its instances. */
interface Props {
  allocations: Query<Allocations>;
  pauses: Query<Summary<DurationRow>>;
}

export function Services(summaries: Props) {
  const { range, filter } = useScope();
  const rows = rowLimit("service_rows", 12);
  const query = all(
    // Services outside the range are listed too, or an old recording could not be found.
    useQuery("services", { from: undefined, to: undefined, limit: MOST_ROWS }),
    summaries.allocations,
    summaries.pauses,
    useQuery("locks", { group_by: "service", limit: MOST_ROWS }),
  );
  const order = (query.data?.[0].services.length ?? 0) > rows ? "most bytes first; " : "";
  return (
    <Panel title="Services" hint={`${order}rates are for one instance`} query={query} brief>
      {([{ services }, allocations, pauses, locks]) => {
        const of = <Row extends { key: string }>(
          { rows, total }: Summary<Row>,
          { name }: Service,
        ) => (filter.service && rows.length ? total : rows.find(({ key }) => key === name));
        const size = (service: Service) => of(allocations, service)?.bytes.fleet_per_second ?? 0;
        const shown =
          services.length > rows
            ? services.toSorted((a, b) => size(b) - size(a)).slice(0, rows)
            : services;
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
        // Each figure leads to the view that explains it, at a time when the service has data.
        const opening = (view: string, service: Service) => ({
          view,
          service: service.name,
          ...(!overlaps(storedRange([service])!, range) && { from: undefined, to: undefined }),
        });
        const leading =
          (view: string, cell: (service: Service) => ComponentChildren) => (service: Service) => (
            <Link class="plain" to={opening(view, service)}>
              {cell(service)}
            </Link>
          );
        return (
          <>
            <Table
              rows={shown}
              columns={[
                {
                  title: "Service",
                  kind: "name",
                  cell: (service) => <Link to={opening("timeline", service)}>{service.name}</Link>,
                },
                {
                  title: "Health",
                  kind: "text",
                  cell: (service) => <ServiceHealth service={service} />,
                },
                { title: "Last seen", cell: (service) => <Ago time={service.last_seen} /> },
                {
                  title: "Instances",
                  cell: (service) => (
                    <Link to={opening("instances", service)}>{whole(service.instances)}</Link>
                  ),
                },
                { title: "Objects/s", cell: leading("allocations", objects) },
                {
                  title: "Bytes/s",
                  cell: leading("allocations", (service) =>
                    known(of(allocations, service)?.bytes.per_second, bytes),
                  ),
                },
                {
                  title: "P99 pause",
                  cell: leading("gc", (service) => known(of(pauses, service)?.p99_ns, duration)),
                },
                {
                  title: "Worst pause",
                  cell: leading("gc", (service) => known(of(pauses, service)?.max_ns, duration)),
                },
                {
                  title: "Lock wait",
                  hint: "Time that threads waited, in each second",
                  cell: leading("locks", (service) =>
                    known(of(locks, service)?.time_share, (share) => `${duration(share * 1e9)}/s`),
                  ),
                },
                { title: "Lost data", cell: (service) => <Lost {...service} /> },
              ]}
            />
            <MoreRows
              name="service_rows"
              shown={shown.length}
              omitted={services.length - shown.length}
            />
          </>
        );
      }}
    </Panel>
  );
}

/** A service is reporting while any instance is. Otherwise its latest one says what became of it. */
function ServiceHealth({ service }: { service: Service }) {
  const { now } = useContext(Refresh);
  const isLive = (instance: Instance) =>
    instance.service === service.name && health(instance, now)[1] === "good";
  return useScope().roster.some(isLive) ? (
    <Badge tone="good">Reporting</Badge>
  ) : (
    <LatestHealth service={service.name} />
  );
}

function LatestHealth({ service }: { service: string }) {
  const { data, loading } = useQuery("instances", {
    service,
    from: undefined,
    to: undefined,
    limit: 1,
  });
  const latest = data?.instances[0];
  return <span aria-busy={loading}>{latest ? <Health instance={latest} /> : UNKNOWN}</span>;
}
