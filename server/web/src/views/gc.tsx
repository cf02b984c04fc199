import { all, useQuery, useSeries } from "../api/query";
import { Cycles } from "../charts/cycles";
import { Heatmap } from "../charts/heatmap";
import { MmuCurve } from "../charts/mmu";
import { pointsOf } from "../charts/steps";
import { exactTime } from "../format/time";
import { duration, known, whole } from "../format/units";
import { DurationPanel, DurationStats } from "../parts/durations";
import { EventList } from "../parts/events";
import { NoneRecorded, Nothing, whyUnobserved } from "../parts/nothing";
import { Panel } from "../parts/panel";
import { servicesOf } from "../parts/row-key";
import { Table } from "../parts/table";
import { Empty } from "../parts/text";
import { hasOmissions } from "../parts/warnings";
import { roundStep } from "../state/range";
import { useScope } from "../state/scope";
import { zone } from "../state/url";

const NO_PAUSES = "No GC pauses in this range.";
const MOST_EVENTS = 5000;

export function GcView() {
  const { range, focus } = useScope();
  const pauses = useQuery("gc/pauses", { limit: 1 });
  // A collector that stalls threads can have pauses that look healthy.
  const stalled = Boolean(useQuery("gc/stalls", { limit: 1 }).data?.total.count);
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
      {hasOmissions(pauses.data) && <CountedCollections />}
      <DurationPanel
        title="Pause percentiles"
        hint="why the collector stopped every thread"
        route="gc/pauses"
        name="pauses"
        groups={["cause", "name", "origin_line", "service", "instance"]}
        empty={NO_PAUSES}
        brief
      />
      {stalled && <Stalls />}
      <Panel title="Pause heatmap" class="wide" query={heat} brief>
        {([answer]) =>
          answer && pointsOf(answer).some(({ histogram }) => histogram?.length) ? (
            <Heatmap answer={answer} />
          ) : (
            <NoneRecorded answer={answer}>{NO_PAUSES}</NoneRecorded>
          )
        }
      </Panel>
      <Panel title="Worst pauses" class="narrow" query={worst} brief>
        {(answer) =>
          answer.events.length ? (
            <EventList events={answer.events} />
          ) : (
            <NoneRecorded answer={answer}>{NO_PAUSES}</NoneRecorded>
          )
        }
      </Panel>
      <CyclesPanel />
      <Panel
        title="Minimum mutator utilisation"
        hint={`by window length${Object.keys(focus).length ? ", whatever the filters" : ""}`}
        class="narrow"
        query={useQuery("gc/mmu")}
        brief
      >
        {(answer) =>
          answer.rows.length ? (
            <MmuCurve rows={answer.rows} />
          ) : (
            <Empty>{whyUnobserved(answer)}</Empty>
          )
        }
      </Panel>
      <DurationPanel
        title="Cycles"
        hint="whole collections; they contain their pauses"
        route="gc/cycles"
        name="cycles"
        groups={["name", "cause", "origin_line", "instance"]}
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
      {!stalled && <Stalls />}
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

function Stalls() {
  return (
    <DurationPanel
      title="Allocation stalls"
      hint="one thread waiting for free memory"
      route="gc/stalls"
      name="stalls"
      groups={["name", "thread", "instance"]}
      empty="No stalls were recorded in this range."
      brief
    />
  );
}

/** A JVM that cannot be recorded still counts its collections. */
function CountedCollections() {
  const query = all(
    useQuery("counters", { name: "gc_collections" }),
    useQuery("counters", { name: "gc_collection_time_ns" }),
  );
  if (!query.error && !query.data?.[0].counters.length) return null;
  return (
    <Panel
      title="Collections, from the JVM's counters"
      hint="a concurrent collector's time is not all pause"
      query={query}
      brief
    >
      {([counts, times]) => {
        const time = (collector?: string) =>
          times.counters.find(
            ({ attributes, readings }) => readings && attributes.collector === collector,
          )?.increase;
        return (
          <Table
            rows={counts.counters}
            columns={[
              { title: "Collector", kind: "name", cell: (row) => row.attributes.collector },
              { title: "Count", cell: (row) => known(row.readings ? row.increase : null, whole) },
              { title: "Total", cell: (row) => known(time(row.attributes.collector), duration) },
            ]}
          />
        );
      }}
    </Panel>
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
  const { roster } = useScope();
  const hint =
    instance && busiest.data?.omitted_rows
      ? `of ${servicesOf(roster, instance)} · ${instance}, the busiest instance; click one to zoom`
      : "click one to zoom";
  return (
    <Panel title="Collections" class="wide" hint={hint} query={all(busiest, listed)} brief>
      {([cycles, { events, next_cursor }]) =>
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
          <Nothing summary={cycles}>No collections in this range.</Nothing>
        )
      }
    </Panel>
  );
}
