import type { Event } from "../api/types";
import { clock, exactTime } from "../format/time";
import { bytes, duration, signed, whole, type Unit } from "../format/units";
import { around, rangeParams } from "../state/range";
import { zone } from "../state/url";
import { describeKind, Swatch, WAIT_KINDS } from "./kinds";
import { Link } from "./link";
import { Facts, splitPackage } from "./text";

/** How long an event held threads up. Stopping them can take far longer than what they stopped for. */
export const delayOf = ({ duration_ns, time_to_safepoint_ns = 0 }: Event): number =>
  Math.max(duration_ns, time_to_safepoint_ns);

interface Look {
  open?: boolean;
  /** Each event's figure is its delay, and not its duration. */
  byDelay?: boolean;
}

export function EventList({ events, ...look }: Look & { events: Event[] }) {
  return (
    <ol class="events">
      {events.map((event) => (
        <li key={`${event.instance} ${event.time} ${event.kind} ${event.thread}`}>
          <EventItem event={event} {...look} />
        </li>
      ))}
    </ol>
  );
}

function EventItem({ event, open, byDelay }: Look & { event: Event }) {
  const { label, colour } = describeKind(event.kind);
  const { service, instance, before_bytes: before, after_bytes: after } = event;
  const moved = before === undefined || after === undefined ? undefined : after - before;
  const delay = delayOf(event);
  const figure = byDelay ? delay : event.duration_ns;
  const context = rangeParams(around(event.time, event.duration_ns));
  return (
    <details open={open}>
      <summary>
        <Swatch colour={colour} />
        <span class="what" title={[event.name, event.cause].filter(Boolean).join(" · ")}>
          {!event.name.includes("Pause") && <b>{label}</b>} {splitPackage(event.name)[1]}
          {event.count && ` × ${whole(event.count)}`}
          {event.cause && event.kind !== "deadlock" && <span class="muted"> · {event.cause}</span>}
        </span>
        <b>{figure > 0 && duration(figure)}</b>
        <small>
          {delay > event.duration_ns && (
            <b>
              Time to safepoint {duration(delay)}, then {duration(event.duration_ns)} stopped ·{" "}
            </b>
          )}
          {moved !== undefined && <b>{signed(moved, bytes)} · </b>}
          {clock(Date.parse(event.time), zone())} · {service} · {instance}
        </small>
      </summary>
      <EventFacts event={event} />
      {event.stack && <pre>{event.stack.join("\n")}</pre>}
      <Link to={{ view: "timeline", service, instance, ...context }}>Show this moment</Link>
      {event.site && WAIT_KINDS.includes(event.kind) && (
        <Link to={{ view: "locks", service, class: event.name, site: event.site }}>
          Waits like it
        </Link>
      )}
    </details>
  );
}

export function EventFacts({ event }: { event: Event }) {
  const given = (value: number | undefined, unit: Unit) => (value ? unit(value) : undefined);
  return (
    <Facts
      facts={[
        ["Name", event.name],
        ["Began", exactTime(Date.parse(event.time), zone())],
        ["Took", given(event.duration_ns, duration)],
        ["Longest of", event.count && `${whole(event.count)} like waits`],
        ["All together", given(event.sum_ns, duration)],
        [event.kind === "deadlock" ? "Waits for" : "Cause", event.cause],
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
