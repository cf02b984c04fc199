import { all, useQuery, useSeries } from "../api/query";
import type { Counter, DurationRow, TimeSeries } from "../api/types";
import { bytes, duration, known, named, perSecond, plural, signed } from "../format/units";
import { EventList } from "../parts/events";
import { Labels } from "../parts/health";
import { Panel } from "../parts/panel";
import { CsvLink, Table } from "../parts/table";
import { Empty, Stat } from "../parts/text";
import { useScope } from "../state/scope";
import { MemoryLane, type Gauge } from "./lanes";

const PROCESS: Gauge[] = [
  ["rss_bytes", "RSS", "purple"],
  ["heap_committed_bytes", "Heap committed", "blue"],
  ["native_outstanding_bytes", "Native, in use", "teal"],
  ["native_retained_bytes", "Native, freed but kept", "orange", "area"],
  ["container_memory_bytes", "Container", "pink"],
  ["container_memory_limit_bytes", "Memory limit", "red", "dashes"],
];

const HEAP: Gauge[] = [
  ["heap_used_bytes", "Used", "blue", "area"],
  ["heap_live_bytes", "Live", "teal"],
  ["heap_max_bytes", "Maximum", "grey", "dashes"],
];

/** Only some sources send these, and the server refuses a name that it has never seen. */
const OPTIONAL: Gauge[] = [
  ["metaspace_committed_bytes", "Metaspace", "yellow"],
  ["direct_buffer_bytes", "Direct buffers", "green"],
  ["unexplained_bytes", "Unexplained", "grey"],
];

export function MemoryView() {
  const { instances } = useScope();
  const counters = useQuery("counters", { limit: 500 });
  const levels = all(
    useSeries([...PROCESS, ...HEAP].map(([name]) => name)),
    useQuery("trims", { limit: 1 }),
  );
  const sent = OPTIONAL.filter(([name]) =>
    counters.data?.counters.some((row) => row.name === name),
  );
  const hint = `at the end of the range${instances > 1 ? ", as the mean of the instances" : ""}`;
  return (
    <>
      <Panel title="Where the memory is" hint={hint} query={levels}>
        {([answers, trims]) => <Levels answers={answers} trims={trims.total} />}
      </Panel>
      <MemoryLane title="Process" gauges={[...PROCESS, ...sent]} height={240} />
      <MemoryLane title="Managed heap" gauges={HEAP} />
      <Panel
        title="Gauges and counters"
        hint="counters that did not rise are left out"
        class="wide"
        query={counters}
        actions={<CsvLink route="counters" params={{}} />}
        brief
      >
        {({ counters, omitted_rows }) => (
          <>
            {counters.length ? (
              <Readings counters={counters} />
            ) : (
              <Empty>No readings in this range.</Empty>
            )}
            {omitted_rows > 0 && (
              <p class="footnote">{plural(omitted_rows, "more row")} are in the CSV.</p>
            )}
          </>
        )}
      </Panel>
      <Panel
        title="Trims"
        hint="longest first"
        class="narrow"
        query={useQuery("events", { kind: "trim", sort: "duration", limit: 10 })}
      >
        {({ events }) =>
          events.length ? (
            <EventList events={events} />
          ) : (
            <Empty>
              No trims in this range. The agent's <code>--trim-interval 30s</code> turns them on.
            </Empty>
          )
        }
      </Panel>
    </>
  );
}

function Levels({ answers, trims }: { answers: TimeSeries[]; trims: DurationRow }) {
  const level = (label: string, name: string, note?: string) => {
    const { first = 0, last } = answers.find(({ metric }) => metric === name)?.series[0] ?? {};
    return (
      <Stat label={label} value={known(last, bytes)}>
        {last === undefined
          ? "not measured"
          : (note ?? `${signed(last - first, bytes)} over the range`)}
      </Stat>
    );
  };
  return (
    <div class="stats">
      {level("RSS", "rss_bytes")}
      {level("Heap committed", "heap_committed_bytes")}
      {level("Heap live", "heap_live_bytes")}
      {level("Native, in use", "native_outstanding_bytes")}
      {level("Freed but kept", "native_retained_bytes", "a trim returns at most this")}
      <Stat
        label="Returned by trims"
        value={known(trims.count ? trims.released_bytes : null, bytes)}
      >
        {plural(trims.count, "trim")}
        {trims.count > 0 && `, worst ${duration(trims.max_ns)}`}
      </Stat>
    </div>
  );
}

function Readings({ counters }: { counters: Counter[] }) {
  const gauge = (field: "last" | "min" | "max") => (row: Counter) =>
    row.kind === "gauge" && known(row[field], named(row.name).unit);
  return (
    <Table
      rows={counters
        .filter(({ increase }) => increase !== 0)
        .toSorted((a, b) => b.kind.localeCompare(a.kind))}
      columns={[
        {
          title: "Name",
          kind: "name",
          cell: ({ name, attributes }) => (
            <span class="keyed">
              {name} <Labels labels={attributes} />
            </span>
          ),
        },
        { title: "Last", cell: gauge("last") },
        { title: "Least", cell: gauge("min") },
        { title: "Most", cell: gauge("max") },
        {
          title: "Increase",
          cell: (row) => row.kind === "counter" && known(row.increase, named(row.name).unit),
        },
        {
          title: "Rate",
          cell: (row) =>
            row.kind === "counter" && known(row.per_second, perSecond(named(row.name).unit)),
        },
      ]}
    />
  );
}
