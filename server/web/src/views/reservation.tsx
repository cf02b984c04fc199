import { all, useQuery, useUnscoped } from "../api/query";
import type { Counter, DurationRow } from "../api/types";
import { count, duration, known, percent } from "../format/units";
import { DurationPanel } from "../parts/durations";
import { Panel } from "../parts/panel";
import { Badge, Stat } from "../parts/text";
import { useScope } from "../state/scope";

/** About what one uncontended compare-and-swap costs, which is all that a reservation saves. */
const SAVED_NS = 10;

/** Shown only for runtimes that reserve locks. */
export function Reservation() {
  const cancellations = { kind: "cancellation" };
  const query = all(
    useQuery("counters", { name: "lock_acquisitions" }),
    // The counts of acquisitions cannot be filtered, so the cancellations that they are compared
    // with must not be filtered either.
    useUnscoped("locks", { ...useScope().filter, ...cancellations, limit: 1 }),
  );
  const cancelled = query.data?.[1].total.count;
  if (!query.error && !query.data?.[0].counters.length && !cancelled) return null;
  return (
    <>
      <Panel
        title="Reservation"
        hint="of all locks; a reserved one needs no atomic instruction, until another thread wants it"
        query={query}
        brief
      >
        {([{ counters }, { total }]) => <Payoff counters={counters} cancelled={total} />}
      </Panel>
      {Boolean(cancelled) && (
        <DurationPanel
          title="Cancelled reservations"
          route="locks"
          params={cancellations}
          name="cancellations"
          groups={["class", "origin_line", "site", "line", "thread", "instance"]}
          empty="None."
          brief
        />
      )}
    </>
  );
}

function Payoff({ counters, cancelled }: { counters: Counter[]; cancelled: DurationRow }) {
  const sum = (rows: Counter[]) => rows.reduce((sum, { increase }) => sum + (increase ?? 0), 0);
  const [every, reserved] = [
    sum(counters),
    sum(counters.filter(({ attributes }) => attributes.kind === "reserved")),
  ];
  const saved = reserved * SAVED_NS;
  // A counter has a row even for a range that falls between two of its readings.
  const measured = counters.some(({ readings }) => readings > 0);
  const recorded = cancelled.per_second !== null;
  const verdict =
    !measured || (reserved === 0 && cancelled.count === 0)
      ? undefined
      : saved > cancelled.sum_ns
        ? "Yes"
        : "No";
  return (
    <div class="stats">
      <Stat label="Paying off" value={verdict ?? "–"}>
        {verdict ? (
          <Badge tone={verdict === "Yes" ? "good" : "warning"}>
            {verdict === "Yes" ? "saves more than it costs" : "costs more than it saves"}
          </Badge>
        ) : measured ? (
          "nothing was reserved"
        ) : counters.length > 0 ? (
          "unknown: acquisitions were not read in this range"
        ) : (
          "this runtime does not count acquisitions"
        )}
      </Stat>
      <Stat label="Reserved acquisitions" value={known(measured ? reserved : null, count)}>
        {every > 0 && `${percent(reserved / every)} of all`}
      </Stat>
      <Stat label="Saved, about" value={known(measured ? saved : null, duration)}>
        assuming {SAVED_NS} ns each
      </Stat>
      <Stat label="Cancellations" value={known(recorded ? cancelled.count : null, count)}>
        {known(cancelled.per_second, count)} a second
      </Stat>
      <Stat
        label="Lost to cancellations"
        value={known(recorded ? cancelled.sum_ns : null, duration)}
      >
        {recorded ? "measured" : "not observed"}
      </Stat>
    </div>
  );
}
