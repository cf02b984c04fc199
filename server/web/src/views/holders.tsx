import type { Params } from "../api/client";
import { useQuery } from "../api/query";
import { percent, whole } from "../format/units";
import { EventList } from "../parts/events";
import { Link } from "../parts/link";
import { Answered, Panel } from "../parts/panel";
import { MoreRows, rowLimit, Table } from "../parts/table";
import { CodeName } from "../parts/text";
import { refocus } from "../state/focus";
import { useScope } from "../state/scope";
import { param } from "../state/url";

/** The code that others waited for. Its stacks are not the waiters', so few filters apply. */
export function Holders() {
  const { focus } = useScope();
  const opened = param("held_at");
  const params = {
    ...Object.fromEntries(Object.keys(focus).map((name) => [name, undefined])),
    class: focus.class,
    thread: focus.holder,
    kind: "hold",
  };
  const query = useQuery("locks", {
    ...params,
    group_by: "origin_line",
    limit: rowLimit("holder_rows", 5),
  });
  if (!query.error && !query.data?.total.count) return <div hidden aria-busy={query.loading} />;
  return (
    <Panel
      title="Lock holders"
      hint={`what held ${focus.class ?? "any lock"} when others were seen waiting`}
      query={query}
      brief
    >
      {({ rows, total, omitted_rows }) => (
        <>
          <Table
            rows={rows}
            columns={[
              {
                title: "Origin line",
                kind: "name",
                cell: ({ key }) => (
                  <Link to={{ held_at: key === opened ? undefined : key }}>
                    <CodeName name={key} />
                  </Link>
                ),
              },
              {
                title: "Lock",
                kind: "name",
                cell: ({ mainly }) =>
                  mainly?.class && (
                    <Link to={refocus({ class: mainly.class })}>
                      <CodeName name={mainly.class} />
                    </Link>
                  ),
              },
              { title: "Times seen", cell: ({ count }) => whole(count) },
              { title: "Share", cell: ({ count }) => <b>{percent(count / total.count)}</b> },
            ]}
          />
          <MoreRows name="holder_rows" shown={rows.length} omitted={omitted_rows} />
          {opened && <Sighting params={{ ...params, origin: opened }} />}
        </>
      )}
    </Panel>
  );
}

/** One of the times at which a line was seen to hold a lock, with its thread and its callers. */
function Sighting({ params }: { params: Params }) {
  return (
    <Answered query={useQuery("events", { ...params, limit: 1 })}>
      {({ events }) => <EventList events={events} open />}
    </Answered>
  );
}
