import { all, useQuery } from "../api/query";
import type { Counter, DurationRow } from "../api/types";
import { FlameSearch } from "../flame/flame-graph";
import { Profile } from "../flame/profile";
import { count, duration, known, percent } from "../format/units";
import { DurationPanel, DurationStats, Nothing } from "../parts/durations";
import { Panel } from "../parts/panel";
import { Badge, Stat } from "../parts/text";
import { LongestLane } from "./lanes";

const GROUPS = ["class", "site", "line", "thread", "instance"] as const;
const NO_WAITS = "No lock waits were recorded in this range.";

/** About what one uncontended compare-and-swap costs, which is all that a reservation saves. */
const SAVED_NS = 10;

export function LocksView() {
  const flame = useQuery("flamegraph", { metric: "lock_wait" });
  return (
    <>
      <Panel
        title="Lock waits"
        hint="threads wait side by side, so the total can pass 100%"
        query={useQuery("locks", { limit: 1 })}
      >
        {(summary) => (
          <div class="stats">
            <DurationStats noun="Waits" summary={summary} />
          </div>
        )}
      </Panel>
      <DurationPanel
        title="Costliest locks"
        route="locks"
        name="locks"
        groups={GROUPS}
        empty={NO_WAITS}
        brief
      />
      <Panel
        title="Where threads waited"
        hint="by time"
        query={flame}
        actions={<FlameSearch />}
        brief
      >
        {(answer) =>
          answer.total ? (
            <Profile answer={answer} />
          ) : (
            <Nothing summary={answer}>{NO_WAITS}</Nothing>
          )
        }
      </Panel>
      <LongestLane
        title="Waits over time"
        kinds={{ lock_wait: "monitor", lock_cancellations: "cancellation" }}
        brief
      />
      <Pinned />
      <Reservation />
    </>
  );
}

/** Shown only where virtual threads were pinned. */
function Pinned() {
  const params = { kind: "pinned" };
  const { data, error } = useQuery("locks", { ...params, limit: 1 });
  if (!error && !data?.total.count) return null;
  return (
    <DurationPanel
      title="Pinned virtual threads"
      hint="blocked while holding a carrier; this can overlap the waits above"
      route="locks"
      params={params}
      name="pinned"
      groups={["site", "line", "thread", "instance"]}
      empty="None."
      brief
    />
  );
}

/** Shown only for runtimes that reserve locks. */
function Reservation() {
  const cancellations = { kind: "cancellation" };
  const query = all(
    useQuery("counters", { name: "lock_acquisitions" }),
    useQuery("locks", { ...cancellations, limit: 1 }),
  );
  const cancelled = query.data?.[1].total.count;
  if (!query.error && !query.data?.[0].counters.length && !cancelled) return null;
  return (
    <>
      <Panel
        title="Reservation"
        hint="a reserved lock needs no atomic instruction, until another thread wants it"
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
          groups={GROUPS}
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
  const measured = counters.length > 0;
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
      <Stat label="Cancellations" value={count(cancelled.count)}>
        {known(cancelled.per_second, count)} a second
      </Stat>
      <Stat label="Lost to cancellations" value={duration(cancelled.sum_ns)}>
        measured
      </Stat>
    </div>
  );
}
