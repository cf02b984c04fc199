import { useContext } from "preact/hooks";
import type { Instance } from "../api/types";
import { ago, dateTime } from "../format/time";
import { bytes, plural } from "../format/units";
import type { Range } from "../state/range";
import { Refresh } from "../state/scope";
import { zone } from "../state/url";
import { Badge, type Tone } from "./text";

/** Agents report every few seconds, so this much silence is not jitter. */
const SILENT_MS = 60_000;

const ENDS: Record<string, [string, Tone]> = {
  exited: ["Exited", "neutral"],
  oom_killed: ["Killed: out of memory", "critical"],
  out_of_memory: ["Ran out of memory", "critical"],
  detached: ["Agent detached", "neutral"],
};

export function health(instance: Instance, now: number): [string, Tone] {
  if (instance.source === "recording") return ["Recording", "info"];
  if (instance.end_reason) return ENDS[instance.end_reason] ?? ["Ended, cause unknown", "warning"];
  return isRecent(instance.last_seen, now) ? ["Live", "good"] : ["Silent", "warning"];
}

export const isRecent = (time: string, now: number): boolean => now - Date.parse(time) < SILENT_MS;

/** Agents send every few seconds, so data that is later than this is held up. */
const DUE_MS = 20_000;

/** An agent that has been silent for longer is taken to be gone, with its spool. */
const GONE_MS = 24 * 3_600_000;

/** Whether an instance should have sent more of the range than it has. */
export function isBehind({ source, ended, last_seen }: Instance, range: Range, now: number) {
  const seen = Date.parse(last_seen);
  return (
    source === "live" &&
    !ended &&
    seen < range.to - 1 &&
    seen < now - DUE_MS &&
    seen > now - GONE_MS
  );
}

export function Health({ instance }: { instance: Instance }) {
  const [label, tone] = health(instance, useContext(Refresh).now);
  return <Badge tone={tone}>{label}</Badge>;
}

export function Ago({ time }: { time: string }) {
  const { now } = useContext(Refresh);
  return (
    <time dateTime={time} title={dateTime(Date.parse(time), zone())}>
      {ago(Date.parse(time), now)}
    </time>
  );
}

export function Lost(props: {
  lost_batches: number;
  dropped_events: number;
  dropped_bytes?: number;
}) {
  const losses = [
    props.lost_batches && plural(props.lost_batches, "batch", "batches"),
    props.dropped_events && plural(props.dropped_events, "event"),
    props.dropped_bytes && bytes(props.dropped_bytes),
  ].filter(Boolean);
  return losses.length ? (
    <Badge tone="warning">{losses.join(", ")}</Badge>
  ) : (
    <span class="muted">none counted</span>
  );
}

export function Labels({ labels }: { labels: Record<string, string> }) {
  return (
    <span class="labels">
      {Object.entries(labels).map(([name, value]) => (
        <span key={name}>
          <span class="muted">{name}=</span>
          {value}
        </span>
      ))}
    </span>
  );
}
