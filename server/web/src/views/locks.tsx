import { useQuery, useUnscoped } from "../api/query";
import { FlamePanel } from "../flame/panel";
import { DurationPanel, DurationStats, RareDurationPanel } from "../parts/durations";
import { EventList } from "../parts/events";
import { PackagesField } from "../parts/field";
import { Panel } from "../parts/panel";
import { MoreRows, rowLimit } from "../parts/table";
import { useScope } from "../state/scope";
import { Holders } from "./holders";
import { LongestLane } from "./lanes";
import { MethodPanel } from "./method";
import { Reservation } from "./reservation";

const NO_WAITS = "No lock waits were recorded in this range.";

export function LocksView() {
  return (
    <>
      <Panel
        title="Lock waits"
        hint="threads wait side by side, so the total can pass 100%"
        query={useQuery("locks", { limit: 1 })}
        actions={<PackagesField />}
      >
        {(summary) => (
          <div class="stats">
            <DurationStats noun="Waits" summary={summary} />
          </div>
        )}
      </Panel>
      <Deadlocks />
      <MethodPanel metric="lock_wait" />
      <DurationPanel
        title="Costliest locks"
        hint="the code that waited"
        route="locks"
        name="locks"
        groups={["origin_line", "class", "holder", "site", "line", "thread", "instance"]}
        empty={NO_WAITS}
        brief
      />
      <Holders />
      <RareDurationPanel
        title="Pool waits"
        hint="for a semaphore or a pooled resource; they count as lock waits too"
        route="locks"
        params={{ kind: "pool" }}
        name="pools"
        groups={["origin_line", "class", "site", "thread", "instance"]}
        brief
      />
      <RareDurationPanel
        title="Pinned virtual threads"
        hint="blocked while holding a carrier; this can overlap the lock waits"
        route="locks"
        params={{ kind: "pinned" }}
        name="pinned"
        groups={["origin_line", "site", "line", "thread", "instance"]}
        brief
      />
      <FlamePanel title="Where threads waited" metric="lock_wait" empty={NO_WAITS} />
      <LongestLane title="Waits over time" metrics={["lock_wait", "lock_cancellations"]} brief />
      <Reservation />
    </>
  );
}

/**
 * Lists deadlocks, which no table of waits holds because their waits never end. The view's filters
 * do not apply.
 */
function Deadlocks() {
  const query = useUnscoped("events", {
    ...useScope().filter,
    kind: "deadlock",
    limit: rowLimit("deadlock_rows", 8),
  });
  if (!query.error && !query.data?.events.length) return <div hidden aria-busy={query.loading} />;
  return (
    <Panel
      title="Deadlocks"
      hint="each thread and the one that it waits for, whatever the filters"
      query={query}
      brief
    >
      {({ events, next_cursor }) => (
        <>
          <EventList events={events} open />
          <MoreRows name="deadlock_rows" shown={events.length} omitted={next_cursor !== null} />
        </>
      )}
    </Panel>
  );
}
