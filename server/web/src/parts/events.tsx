import type { Event } from "../api/types";
import { clock, exactTime } from "../format/time";
import { bytes, duration, signed, whole, type Unit } from "../format/units";
import { around, rangeParams } from "../state/range";
import { zone } from "../state/url";
import { Link } from "./link";
import { Facts } from "./text";

/** Each kind of event has one name and one colour, in every view. */
const KINDS: Record<string, [label: string, colour: string]> = {
  pause: ["GC pause", "red"],
  safepoint: ["Safepoint", "purple"],
  cycle: ["GC cycle", "blue"],
  phase: ["GC phase", "blue"],
  stall: ["Allocation stall", "orange"],
  monitor: ["Lock wait", "teal"],
  park: ["Lock wait (park)", "teal"],
  cancellation: ["Reservation cancelled", "pink"],
  pinned: ["Virtual thread pinned", "teal"],
  trim: ["Trim", "green"],
  attach: ["Agent attached", "grey"],
  loss: ["Data lost", "yellow"],
};

export function describeKind(kind: string): { label: string; colour: string } {
  const [label, colour] = KINDS[kind] ?? [kind, "grey"];
  return { label, colour };
}

export function Swatch({ colour }: { colour: string }) {
  return <i class="swatch" style={{ background: `var(--${colour})` }} />;
}

export function EventList({ events }: { events: Event[] }) {
  return (
    <ol class="events">
      {events.map((event) => (
        <li key={`${event.instance} ${event.time} ${event.kind} ${event.thread}`}>
          <EventItem event={event} />
        </li>
      ))}
    </ol>
  );
}

function EventItem({ event }: { event: Event }) {
  const { label, colour } = describeKind(event.kind);
  const { service, instance, before_bytes: before, after_bytes: after } = event;
  const moved = before === undefined || after === undefined ? undefined : after - before;
  const context = rangeParams(around(event.time, event.duration_ns));
  return (
    <details>
      <summary>
        <Swatch colour={colour} />
        <span class="what">
          <b>{label}</b> {event.name}
          {event.count && ` × ${whole(event.count)}`}
        </span>
        <b>{duration(event.duration_ns)}</b>
        <small>
          {clock(Date.parse(event.time), zone())} · {service} · {instance}
          {moved !== undefined && ` · ${signed(moved, bytes)}`}
        </small>
      </summary>
      <EventFacts event={event} />
      {event.stack && <pre>{event.stack.join("\n")}</pre>}
      <Link to={{ view: "timeline", service, instance, ...context }}>Show this moment</Link>
    </details>
  );
}

export function EventFacts({ event }: { event: Event }) {
  const given = (value: number | undefined, unit: Unit) => (value ? unit(value) : undefined);
  return (
    <Facts
      facts={[
        ["Began", exactTime(Date.parse(event.time), zone())],
        ["Took", duration(event.duration_ns)],
        ["Longest of", event.count && `${whole(event.count)} like waits`],
        ["All together", given(event.sum_ns, duration)],
        ["Cause", event.cause],
        ["Cycle", event.cycle_id],
        ["Time to safepoint", given(event.time_to_safepoint_ns, duration)],
        ["Thread", event.thread],
        ["Held by", event.owner],
        ["Site", event.site],
        ["Before", given(event.before_bytes, bytes)],
        ["After", given(event.after_bytes, bytes)],
        ["Lost batches", given(event.lost_batches, whole)],
        ["Dropped events", given(event.dropped_events, whole)],
        ["Dropped bytes", given(event.dropped_bytes, bytes)],
      ]}
    />
  );
}
