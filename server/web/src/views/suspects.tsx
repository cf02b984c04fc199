import { useQuery } from "../api/query";
import type { Suspect } from "../api/types";
import { dateTime } from "../format/time";
import { UNKNOWN, whole } from "../format/units";
import { Link } from "../parts/link";
import { useNone } from "../parts/nothing";
import { Panel } from "../parts/panel";
import { MoreRows, rowLimit, Table } from "../parts/table";
import { CodeName, Empty } from "../parts/text";
import { zone } from "../state/url";
import { atMost } from "./held";

/** The old objects that the JVM itself picked out. They stand for no others, so they have no bytes. */
export function Suspects() {
  const shown = rowLimit("suspect_rows", 10);
  // One more is asked for, since the answer does not count those that it leaves out.
  const { data, ...query } = useQuery("live", { group_by: "service", limit: shown + 1 });
  const none = useNone("The JVM listed no old objects.");
  const listed = data?.suspects_as_of && dateTime(Date.parse(data.suspects_as_of), zone());
  return (
    <Panel
      title="Leak suspects"
      hint={`old objects that the JVM picked out${listed ? `, as of ${listed}` : ""}`}
      // The answer's warnings are about the estimates, not this list.
      query={{ ...query, data: data?.suspects }}
    >
      {(suspects) =>
        suspects.length ? (
          <>
            <Rows rows={suspects.slice(0, shown)} />
            <MoreRows name="suspect_rows" shown={shown} omitted={suspects.length > shown} />
            <p class="footnote">
              A larger count does not mean more bytes, and a full cache is listed just as a leak is.
              {suspects.some(({ held_by }) => held_by) || (
                <>
                  {" "}
                  To see what holds them, record with <code>path-to-gc-roots=true</code>.
                </>
              )}
            </p>
          </>
        ) : (
          <Empty>{none}</Empty>
        )
      }
    </Panel>
  );
}

function Rows({ rows }: { rows: Suspect[] }) {
  // Suspects have no flame graph, so their callers are found among the allocations.
  const origin = ({ key, line }: Suspect) =>
    key === "unknown" ? (
      key
    ) : (
      <Link to={{ view: "allocations", metric: "bytes", origin: line }}>
        <CodeName name={line} />
      </Link>
    );
  return (
    <Table
      rows={rows}
      columns={[
        { title: "Origin line", kind: "name", cell: origin },
        { title: "Class", kind: "text", cell: (row) => <CodeName name={row.class} /> },
        { title: "Objects listed", cell: ({ samples }) => whole(samples) },
        { title: "Oldest", cell: ({ oldest_ns }) => atMost(oldest_ns) },
        rows.some(({ held_by }) => held_by) && {
          title: "Held by",
          kind: "text",
          cell: ({ held_by }) => <span class="wrapped">{held_by ?? UNKNOWN}</span>,
        },
      ]}
    />
  );
}
