import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { apiUrl, download, type Params } from "../api/client";
import { MOST_ROWS, useScopeParams } from "../api/query";
import { plural } from "../format/units";
import { param } from "../state/url";
import { Icon } from "./icon";
import { Link } from "./link";

export interface Column<Row> {
  title: string;
  hint?: string;
  /** Numbers are the default. A `name` takes the room that is left. */
  kind?: "name" | "text" | "figure";
  /** It is left out where the panel is too narrow for every column. */
  spare?: boolean;
  cell: (row: Row) => ComponentChildren;
}

export function Table<Row>(props: { rows: Row[]; columns: (Column<Row> | false)[] }) {
  const columns = props.columns.filter((column) => column !== false);
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {columns.map(({ title, hint, kind, spare }) => (
              <th key={title} scope="col" class={kind} data-spare={spare} title={hint}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {props.rows.map((row, i) => (
            <tr key={i}>
              {columns.map(({ title, kind, spare, cell }) => (
                <td key={title} class={kind} data-spare={spare}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** How many rows the parameter `name` asks for. */
export function rowLimit(name: string, usual = 15): number {
  const asked = Math.floor(Number(param(name)));
  return asked >= 1 ? Math.min(asked, MOST_ROWS) : usual;
}

/** Says that rows were left out, and offers them. `omitted` is true if their number is unknown. */
export function MoreRows(props: { name: string; shown: number; omitted: number | boolean }) {
  const { name, shown, omitted } = props;
  if (!omitted) return null;
  return (
    <p class="footnote">
      {omitted === true ? "More rows" : plural(omitted, "more row")} left out.{" "}
      {shown < MOST_ROWS && <Link to={{ [name]: String(shown * 4) }}>Show more</Link>}
    </p>
  );
}

export function CsvLink({ route, params }: { route: string; params: Params }) {
  const url = apiUrl(route, {
    ...useScopeParams(route),
    ...params,
    limit: MOST_ROWS,
    format: "csv",
  });
  const [failure, setFailure] = useState<Error>();
  const save = (event: Event) => {
    event.preventDefault();
    setFailure(undefined);
    download(url, `${route.replace("/", "-")}.csv`).catch(setFailure);
  };
  return (
    <a class="button quiet" href={url} title={failure?.message} onClick={save}>
      <Icon name="download" /> {failure ? "CSV failed" : "CSV"}
    </a>
  );
}
