import { all, MOST_ROWS, useQuery } from "../api/query";
import type { Counter, DurationRow } from "../api/types";
import { GAUGES, type Gauge } from "../charts/traces";
import { bytes, duration, known, plural, signed } from "../format/units";
import { EventList } from "../parts/events";
import { Link } from "../parts/link";
import { Panel } from "../parts/panel";
import { CsvLink } from "../parts/table";
import { Empty, Stat } from "../parts/text";
import { useScope } from "../state/scope";
import { MemoryLane } from "./lanes";
import { Readings } from "./readings";

const PROCESS: Gauge[] = [
  GAUGES.rss,
  { name: "heap_committed_bytes", label: "Heap committed", colour: "blue" },
  { name: "native_outstanding_bytes", label: "Native, in use", colour: "teal" },
  {
    name: "native_retained_bytes",
    label: "Native, freed but kept",
    colour: "orange",
    shape: "area",
  },
  GAUGES.container,
  GAUGES.limit,
];

const HEAP: Gauge[] = [
  { ...GAUGES.used, label: "Used" },
  { ...GAUGES.live, label: "Live" },
  { name: "heap_max_bytes", label: "Maximum", colour: "grey", shape: "dashes", backdrop: true },
];

/** Only some sources send these, and the server refuses a name that it has never seen. */
const OPTIONAL_PROCESS: Gauge[] = [
  { name: "metaspace_committed_bytes", label: "Metaspace", colour: "yellow" },
  { name: "direct_buffer_bytes", label: "Direct buffers", colour: "green" },
  { name: "unexplained_bytes", label: "Unexplained", colour: "grey" },
];
const OPTIONAL_HEAP: Gauge[] = [{ name: "heap_old_bytes", label: "Old", colour: "orange" }];

export function MemoryView() {
  const { instances } = useScope();
  // A series would reach to the end of its last step, which can be after the range.
  const counters = useQuery("counters", { limit: MOST_ROWS });
  const levels = all(counters, useQuery("trims", { limit: 1 }));
  const sent = ({ name }: Gauge) => counters.data?.counters.some((row) => row.name === name);
  const step = counters.data?.resolution_ms;
  const hint = [
    "as last read in the range",
    step && `which retention widens to steps of ${duration(step * 1e6)}`,
    instances > 1 && "and as the mean of the instances",
  ];
  return (
    <>
      <Panel title="Where the memory is" hint={hint.filter(Boolean).join(", ")} query={levels}>
        {([{ counters }, trims]) => <Levels counters={counters} trims={trims.total} />}
      </Panel>
      <MemoryLane
        title="Process"
        gauges={[...PROCESS, ...OPTIONAL_PROCESS.filter(sent)]}
        height={240}
      />
      <MemoryLane title="Managed heap" gauges={[...HEAP, ...OPTIONAL_HEAP.filter(sent)]} />
      <Panel
        title="Gauges and counters"
        hint="counters that did not rise are left out"
        class="wide"
        query={counters}
        actions={<CsvLink route="counters" params={{}} />}
        brief
      >
        {({ counters }) =>
          counters.length ? (
            <Readings counters={counters} />
          ) : (
            <Empty>No readings in this range.</Empty>
          )
        }
      </Panel>
      <Trims />
    </>
  );
}

function Trims() {
  const query = all(
    useQuery("events", { kind: "trim", sort: "duration", limit: 10 }),
    useQuery("trims", { from: undefined, to: undefined, limit: 1 }),
  );
  return (
    <Panel title="Trims" hint="longest first" class="narrow" query={query} brief>
      {([{ events }, { total }]) =>
        events.length ? (
          <EventList events={events} />
        ) : total.count ? (
          <Empty>
            No trims in this range, but {plural(total.count, "trim")} at other times.{" "}
            <Link to={{ from: "start", to: undefined }}>Show all that is stored</Link>
          </Empty>
        ) : (
          <Empty>
            No trims so far. An agent that has <code>--trim-interval</code> makes the first once
            that time has passed.
          </Empty>
        )
      }
    </Panel>
  );
}

function Levels({ counters, trims }: { counters: Counter[]; trims: DurationRow }) {
  const level = (label: string, name: string, note?: string) => {
    const row = counters.find((row) => row.name === name);
    return (
      <Stat label={label} value={known(row?.last, bytes)}>
        {row?.last == null ? "not measured" : (note ?? movement(row))}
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

/** It takes two readings to know of a change, or of none. */
function movement({ readings, first, last }: Counter): string {
  if (readings < 2) return readings ? "read once in the range" : "last read before the range";
  return `${signed(last! - first!, bytes)} over the range`;
}
