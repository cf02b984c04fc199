import { useContext } from "preact/hooks";
import { all, useQuery } from "../api/query";
import type { Instance } from "../api/types";
import type { Mark } from "../charts/time-chart";
import { dateTime, span } from "../format/time";
import { describeKind, EventList } from "../parts/events";
import { SelectField, TextField } from "../parts/field";
import { Health, health, Labels, Lost } from "../parts/health";
import { Link, Tabs } from "../parts/link";
import { Answered, Panel } from "../parts/panel";
import { MoreRows, rowLimit } from "../parts/table";
import { Empty } from "../parts/text";
import { ifRecorded } from "../parts/warnings";
import { rangeParams, type Range } from "../state/range";
import { Refresh, useScope } from "../state/scope";
import { choice, param, zone } from "../state/url";
import { AllocationLane, LongestLane, MEMORY_GAUGES, MemoryLane, ThrottlingLane } from "./lanes";

const KINDS = [
  "pause",
  "safepoint",
  "stall",
  "monitor",
  "park",
  "cancellation",
  "pinned",
  "trim",
  "attach",
  "loss",
];

/** These are long but hold nobody up, so they are listed only on request. */
const CONCURRENT_KINDS = ["cycle", "phase"];

const SORTS = ["duration", "time"] as const;

export function Timeline() {
  const { now } = useContext(Refresh);
  const { filter, range } = useScope();
  const context = all(
    useQuery("instances", filter.instance ? { from: undefined, to: undefined } : { limit: 500 }),
    useQuery("events", { kind: "attach,loss", limit: 500 }),
  );
  const [{ instances = [] } = {}, { events = [] } = {}] = context.data ?? [];
  const marks: Mark[] = [
    ...events.map(({ kind, time }) => ({ ...describeKind(kind), time: Date.parse(time) })),
    ...instances.flatMap((instance) => {
      const [label, tone] = health(instance, now);
      const time = Date.parse(instance.ended ?? "");
      // The end is noticed a moment after the last data, where the range may stop.
      const visible = range.from <= time && time <= range.to + 5000;
      return visible ? { time, label, colour: tone === "critical" ? "red" : "grey" } : [];
    }),
  ];
  const picked = pickedStep();
  const lane = { picked, height: 140 };
  return (
    <>
      <div class="lanes">
        {(filter.instance || context.error) && (
          <Answered query={context}>
            {() => instances[0] && <About instance={instances[0]} />}
          </Answered>
        )}
        <AllocationLane {...lane} measure="objects" marks={marks} />
        <LongestLane
          {...lane}
          title="Every thread stopped"
          kinds={{ gc_pauses: "pause", safepoints: "safepoint" }}
        />
        <LongestLane
          {...lane}
          title="One thread waited"
          kinds={{ gc_stalls: "stall", lock_wait: "monitor", lock_cancellations: "cancellation" }}
        />
        <ThrottlingLane {...lane} />
        <MemoryLane {...lane} title="Memory" gauges={MEMORY_GAUGES} marks={marks} height={180} />
        <p class="footnote">
          Drag to zoom, and click to list a step's events. Hatching is time that nobody observed.
        </p>
      </div>
      <Events picked={picked} />
    </>
  );
}

function pickedStep(): Range | undefined {
  const [from, to] = [Date.parse(param("events_from") ?? ""), Date.parse(param("events_to") ?? "")];
  return from < to ? { from, to } : undefined;
}

function About({ instance }: { instance: Instance }) {
  return (
    <section class="panel about" aria-label="Instance">
      <b>{instance.id}</b>
      <Health instance={instance} />
      <span>
        {instance.ended ? "at" : "last seen"}{" "}
        {dateTime(Date.parse(instance.ended ?? instance.last_seen), zone())}
      </span>
      <span>
        Lost data: <Lost {...instance} />
      </span>
      <Labels labels={instance.labels} />
    </section>
  );
}

function Events({ picked }: { picked?: Range }) {
  const sort = choice("sort", SORTS);
  const query = useQuery("events", {
    ...(picked && rangeParams(picked)),
    kind: param("kind") ?? KINDS.join(),
    min_duration: param("min_duration"),
    sort,
    limit: rowLimit("event_rows", 25),
  });
  const actions = (
    <>
      <Tabs name="sort" label="Sort by" options={SORTS} value={sort} />
      <div class="filters">
        <SelectField
          name="kind"
          label="Kind"
          none="Any delay"
          options={[...KINDS, ...CONCURRENT_KINDS]}
        />
        <TextField name="min_duration" label="Over" placeholder="10ms" />
      </div>
    </>
  );
  return (
    <Panel title="Events" class="side" query={query} actions={actions} brief>
      {({ events, next_cursor, warnings }) => (
        <>
          {picked && (
            <p class="picked">
              {span(picked, zone())}{" "}
              <Link to={{ events_from: undefined, events_to: undefined }}>Whole range</Link>
            </p>
          )}
          {events.length ? (
            <EventList events={events} />
          ) : (
            <Empty>{ifRecorded({ warnings }, "No such events here.")}</Empty>
          )}
          <MoreRows name="event_rows" shown={events.length} omitted={next_cursor !== null} />
        </>
      )}
    </Panel>
  );
}
