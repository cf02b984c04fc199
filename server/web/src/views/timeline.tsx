import { useContext } from "preact/hooks";
import { all, useQuery } from "../api/query";
import type { Instance } from "../api/types";
import type { Mark } from "../charts/time-chart";
import { GAUGES } from "../charts/traces";
import { dateTime } from "../format/time";
import { Health, health, Labels, Lost } from "../parts/health";
import { describeKind } from "../parts/kinds";
import { Answered } from "../parts/panel";
import type { Range } from "../state/range";
import { Refresh, useScope } from "../state/scope";
import { param, zone } from "../state/url";
import { EventsPanel } from "./event-panel";
import { AllocationLane, LongestLane, MemoryLane, ThrottlingLane } from "./lanes";

/** The kinds of event that are rare enough to point out, each one. */
const MARKED = "attach,loss,deadlock,exhaustion,unresponsive";

export function Timeline() {
  const { now } = useContext(Refresh);
  const { filter, range } = useScope();
  const context = all(
    useQuery("instances", filter.instance ? { from: undefined, to: undefined } : { limit: 500 }),
    useQuery("events", { kind: MARKED, limit: 500 }),
  );
  const [{ instances = [] } = {}, { events = [] } = {}] = context.data ?? [];
  const marks: Mark[] = [
    ...events.map(({ kind, time }) => ({ ...describeKind(kind), time: Date.parse(time) })),
    ...instances.flatMap((instance) => {
      const [label, tone] = health(instance, now);
      const time = Date.parse(instance.ended ?? "");
      // An instance's end is noticed a moment after its last data. The mark is shown if the range
      // reaches that data, even if the end itself is just outside.
      const visible =
        range.from <= time && Math.min(time, Date.parse(instance.last_seen)) <= range.to;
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
        <LongestLane {...lane} title="Every thread stopped" metrics={["gc_pauses", "safepoints"]} />
        <LongestLane
          {...lane}
          title="One thread waited"
          metrics={["gc_stalls", "lock_wait", "lock_cancellations"]}
        />
        <ThrottlingLane {...lane} />
        <MemoryLane
          {...lane}
          title="Memory"
          gauges={Object.values(GAUGES)}
          marks={marks}
          height={180}
        />
        <p class="footnote">
          Drag to zoom, and click to list a step's events. Hatching is time that nobody observed.
        </p>
      </div>
      <EventsPanel picked={picked} />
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
      <b>
        {instance.service} · {instance.id}
      </b>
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
