import { useQuery } from "../api/query";
import { span } from "../format/time";
import { duration, plural } from "../format/units";
import { delayOf, EventList } from "../parts/events";
import { SelectField, TextField } from "../parts/field";
import { describeKind, WAIT_KINDS } from "../parts/kinds";
import { Link, Tabs } from "../parts/link";
import { NoneRecorded } from "../parts/nothing";
import { Panel } from "../parts/panel";
import { MoreRows, rowLimit } from "../parts/table";
import { rangeParams, type Range } from "../state/range";
import { useScope } from "../state/scope";
import { choice, param, zone } from "../state/url";

const KINDS = [
  ...["pause", "safepoint", "stall", ...WAIT_KINDS, "cancellation", "pinned"],
  ...["deadlock", "exhaustion", "unresponsive", "trim", "attach", "loss"],
];

/** These hold nobody up, so they are listed only on request. */
const HARMLESS_KINDS = ["cycle", "phase", "hold"];

const SORTS = ["duration", "time"] as const;

/**
 * The server ranks only by duration. To rank by delay, the page fetches this many of a step's stops
 * and sorts them itself.
 */
const MOST_RANKED = 2000;

/** The events of the range, or of the step that was clicked. */
export function EventsPanel({ picked }: { picked?: Range }) {
  const scope = useScope();
  const [sort, rows] = [choice("sort", SORTS), rowLimit("event_rows", 25)];
  const kinds = param("kind")?.split(",") ?? KINDS;
  const onlyStops = kinds.every((kind) => kind === "pause" || kind === "safepoint");
  const query = useQuery("events", {
    ...(picked && rangeParams(picked)),
    kind: kinds.join(),
    min_duration: param("min_duration"),
    sort,
    limit: picked && onlyStops && sort === "duration" ? Math.max(rows, MOST_RANKED) : rows,
  });
  const actions = (
    <>
      <Tabs name="sort" label="Sort by" options={SORTS} value={sort} />
      <div class="filters">
        <SelectField
          name="kind"
          label="Kind"
          none="Any delay"
          options={[...KINDS, ...HARMLESS_KINDS]}
          describe={(kinds) =>
            kinds
              .split(",")
              .map((kind) => describeKind(kind).label)
              .join(", ")
          }
        />
        <TextField name="min_duration" label="Over" placeholder="10ms" />
      </div>
    </>
  );
  return (
    <Panel title="Events" class="side" query={query} actions={actions} brief>
      {(answer) => {
        const { events, next_cursor } = answer;
        const ranked =
          sort === "time" ? events : events.toSorted((a, b) => delayOf(b) - delayOf(a));
        const shown = ranked.slice(0, rows);
        return (
          <>
            {picked && (
              <p class="picked">
                {span(picked, zone())}{" "}
                <Link to={{ events_from: undefined, events_to: undefined }}>Whole range</Link>
              </p>
            )}
            {kinds.some((kind) => WAIT_KINDS.includes(kind)) && (
              <ExpiredWaits range={picked ?? scope.range} />
            )}
            {shown.length ? (
              <EventList events={shown} byDelay />
            ) : (
              <NoneRecorded answer={answer}>No such events are stored here.</NoneRecorded>
            )}
            <MoreRows
              name="event_rows"
              shown={shown.length}
              omitted={next_cursor !== null || events.length - shown.length}
            />
          </>
        );
      }}
    </Panel>
  );
}

/** Retention keeps the sums of lock waits, which the lanes draw, for longer than the waits. */
function ExpiredWaits({ range }: { range: Range }) {
  const { data, loading } = useQuery("locks", {
    ...rangeParams(range),
    group_by: "service",
    limit: 1,
  });
  if (!data?.total.count || data.resolution_ms < 60_000) return <div hidden aria-busy={loading} />;
  return (
    <p class="caution" role="note">
      <span>
        Single lock waits have expired for some or all of this time. Their sums are kept:{" "}
        {plural(data.total.count, "wait")}, the longest {duration(data.total.max_ns)}.{" "}
        <Link to={{ view: "locks", ...rangeParams(range) }}>Show them by code</Link>
      </span>
    </p>
  );
}
