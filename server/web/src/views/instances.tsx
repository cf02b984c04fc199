import { useQuery } from "../api/query";
import type { Instance } from "../api/types";
import { dateTime } from "../format/time";
import { duration } from "../format/units";
import { Ago, Health, Labels, Lost } from "../parts/health";
import { Link } from "../parts/link";
import { Panel } from "../parts/panel";
import { CsvLink, Table } from "../parts/table";
import { Empty } from "../parts/text";
import { rangeParams } from "../state/range";
import { param, zone } from "../state/url";

export function InstancesView() {
  const bounded = param("from") ?? param("to");
  const range = bounded ? {} : { from: undefined, to: undefined };
  const cursor = param("cursor");
  const query = useQuery("instances", { ...range, cursor, limit: 50 });
  const hint = `one for each process lifetime, latest first, ${bounded ? "in this range" : "at any time"}`;
  return (
    <Panel
      title="Instances"
      hint={hint}
      query={query}
      actions={<CsvLink route="instances" params={range} />}
    >
      {({ instances, next_cursor }) => (
        <>
          {instances.length ? (
            <InstanceTable instances={instances} />
          ) : (
            <Empty>No instance was seen in this range.</Empty>
          )}
          <p class="footnote">
            {cursor && <Link to={{ cursor: undefined }}>Back to the latest</Link>}{" "}
            {next_cursor && <Link to={{ cursor: next_cursor }}>Older instances</Link>}
          </p>
        </>
      )}
    </Panel>
  );
}

function InstanceTable({ instances }: { instances: Instance[] }) {
  const timeline = ({ service, id }: Instance) => ({ view: "timeline", service, instance: id });
  const end = (instance: Instance) => Date.parse(instance.ended ?? instance.last_seen);
  const lastMinute = (instance: Instance) => {
    const from = Math.max(end(instance) - 60_000, Date.parse(instance.first_seen));
    return (
      <Link to={{ ...timeline(instance), ...rangeParams({ from, to: end(instance) + 1000 }) }}>
        Last minute
      </Link>
    );
  };
  return (
    <Table
      rows={instances}
      columns={[
        {
          title: "Service",
          kind: "text",
          cell: ({ service }) => (
            <Link class="clipped" to={{ service }} title={service}>
              <b>{service}</b>
            </Link>
          ),
        },
        {
          title: "Instance",
          kind: "name",
          cell: (instance) => (
            <>
              <Link to={timeline(instance)}>{instance.id}</Link>
              <Labels labels={instance.labels} />
            </>
          ),
        },
        { title: "Health", kind: "text", cell: (instance) => <Health instance={instance} /> },
        {
          title: "Started",
          spare: true,
          cell: ({ started }) => dateTime(Date.parse(started), zone()),
        },
        {
          title: "Ran for",
          cell: (instance) => duration((end(instance) - Date.parse(instance.started)) * 1e6),
        },
        { title: "Last seen", cell: ({ last_seen }) => <Ago time={last_seen} /> },
        { title: "Lost data", cell: (instance) => <Lost {...instance} /> },
        { title: "Timeline", cell: lastMinute },
      ]}
    />
  );
}
