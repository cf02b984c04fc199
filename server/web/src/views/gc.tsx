import { all, useQuery, useSeries } from "../api/query";
import { Cycles } from "../charts/cycles";
import { Heatmap } from "../charts/heatmap";
import { MmuCurve } from "../charts/mmu";
import { pointsOf } from "../charts/steps";
import { exactTime } from "../format/time";
import { whole } from "../format/units";
import { DurationPanel, DurationStats } from "../parts/durations";
import { EventList } from "../parts/events";
import { Panel } from "../parts/panel";
import { Empty } from "../parts/text";
import { roundStep } from "../state/range";
import { useScope } from "../state/scope";
import { zone } from "../state/url";

const NO_PAUSES = "No GC pauses in this range.";
const MOST_EVENTS = 5000;

export function GcView() {
  const { range } = useScope();
  const pauses = useQuery("gc/pauses", { limit: 1 });
  const heat = useSeries(["gc_pauses"], { step: roundStep(range, 80) });
  const worst = useQuery("events", { kind: "pause", sort: "duration", limit: 5 });
  return (
    <>
      <Panel title="GC pauses" hint="every thread stopped by the collector" query={pauses}>
        {(summary) => (
          <div class="stats">
            <DurationStats noun="Pauses" summary={summary} />
          </div>
        )}
      </Panel>
      <Panel title="Pause heatmap" class="wide" query={heat} brief>
        {([answer]) =>
          answer && pointsOf(answer).some(({ histogram }) => histogram?.length) ? (
            <Heatmap answer={answer} />
          ) : (
            <Empty>{NO_PAUSES}</Empty>
          )
        }
      </Panel>
      <Panel title="Worst pauses" class="narrow" query={worst}>
        {({ events }) =>
          events.length ? <EventList events={events} /> : <Empty>{NO_PAUSES}</Empty>
        }
      </Panel>
      <DurationPanel
        title="Pause percentiles"
        class="wide"
        route="gc/pauses"
        name="pauses"
        groups={["name", "cause", "service", "instance"]}
        empty={NO_PAUSES}
        brief
      />
      <Panel
        title="Minimum mutator utilisation"
        hint="by window length"
        class="narrow"
        query={useQuery("gc/mmu")}
        brief
      >
        {({ rows }) =>
          rows.length ? (
            <MmuCurve rows={rows} />
          ) : (
            <Empty>Nothing was observed in this range.</Empty>
          )
        }
      </Panel>
      <CyclesPanel />
      <DurationPanel
        title="Cycles"
        hint="whole collections; they contain their pauses"
        route="gc/cycles"
        name="cycles"
        groups={["name", "cause", "instance"]}
        empty="No collections in this range."
        brief
      />
      <DurationPanel
        title="Concurrent phases"
        hint="beside the application"
        route="gc/phases"
        name="phases"
        groups={["name", "instance"]}
        empty="No concurrent phases in this range."
        brief
      />
      <DurationPanel
        title="Allocation stalls"
        hint="one thread waiting for free memory"
        route="gc/stalls"
        name="stalls"
        groups={["name", "thread", "instance"]}
        empty="No stalls were recorded in this range."
        brief
      />
      <DurationPanel
        title="Other safepoints"
        hint="every thread stopped, but not for GC"
        route="safepoints"
        name="safepoints"
        groups={["name", "instance"]}
        empty="No other safepoints were recorded in this range."
        brief
      />
    </>
  );
}

/** Cycles overlap only within a process, so this shows the one that collected for longest. */
function CyclesPanel() {
  const busiest = useQuery("gc/cycles", { group_by: "instance", limit: 1 });
  const instance = busiest.data?.rows[0]?.key;
  const listed = useQuery("events", {
    ...(instance && { instance }),
    kind: "cycle,phase,pause",
    limit: instance ? MOST_EVENTS : 1,
  });
  const hint = busiest.data?.omitted_rows
    ? `of ${instance}, the busiest instance; click one to zoom`
    : "click one to zoom";
  return (
    <Panel title="Collections" hint={hint} query={all(busiest, listed)} brief>
      {([, { events, next_cursor }]) =>
        events.some(({ kind }) => kind === "cycle") ? (
          <>
            <Cycles events={events} />
            {next_cursor && events.length === MOST_EVENTS && (
              <p class="footnote">
                Drawn up to {exactTime(Date.parse(events.at(-1)!.time), zone())}, the first{" "}
                {whole(MOST_EVENTS)} events. Zoom in for the rest.
              </p>
            )}
          </>
        ) : (
          <Empty>No collection began in this range.</Empty>
        )
      }
    </Panel>
  );
}
