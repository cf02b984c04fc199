import { useLayoutEffect, useMemo } from "preact/hooks";
import { useQuery } from "../api/query";
import type { FlameAnswer } from "../api/types";
import { STAND_INS } from "../flame/cells";
import { neighboursOf, splitLine, type Call } from "../flame/neighbours";
import { MEASURES, percent, plural, wordsFor } from "../format/units";
import { Link } from "../parts/link";
import { Nothing } from "../parts/nothing";
import { Panel } from "../parts/panel";
import { MoreRows, rowLimit, Table } from "../parts/table";
import { CodeName } from "../parts/text";
import { methodOf, refocus } from "../state/focus";
import { useScope } from "../state/scope";

/** The callers and callees of the method that the view is narrowed to, if it is to one. */
export function MethodPanel({ metric }: { metric?: FlameAnswer["metric"] }) {
  const method = methodOf(useScope().focus);
  return method && method !== "unknown" ? <Asked method={method} metric={metric} /> : null;
}

function Asked({ method, metric }: { method: string; metric?: string }) {
  const query = useQuery("flamegraph", { metric, lines: "true" });
  // The row or frame that was clicked can be screens further down.
  useLayoutEffect(() => void scrollTo(0, 0), [method]);
  // A filter by origin or site can hide the callees' work, so a link offers to drop the filter.
  const { origin, site } = useScope().focus;
  const widen = (origin ?? site) && (
    <Link class="button quiet" to={refocus({ frame: method, origin: undefined, site: undefined })}>
      All stacks through it
    </Link>
  );
  return (
    <Panel
      title="Callers and callees"
      hint={`of ${method}, over all its frames in the stacks that match the filters`}
      actions={widen}
      query={query}
      brief
    >
      {(answer) =>
        answer.total ? (
          <Calls answer={answer} method={method} />
        ) : (
          <Nothing summary={answer}>No stack passes through it.</Nothing>
        )
      }
    </Panel>
  );
}

function Calls({ answer, method }: { answer: FlameAnswer; method: string }) {
  const { total, callers, callees } = useMemo(
    () => neighboursOf(answer.nodes, method),
    [answer, method],
  );
  const table = (title: string, calls: Call[], unnamed: string) => {
    const name = `${title.toLowerCase()}_rows`;
    const rows = calls.slice(0, rowLimit(name, 8));
    return (
      <div role="group" aria-label={`${title}s`}>
        <Table
          rows={rows}
          columns={[
            rows.some(({ line }) => line) && { title: "At line", cell: ({ line }) => line },
            {
              title,
              kind: "name",
              cell: (call) => <Neighbour name={call.name} unnamed={unnamed} />,
            },
            {
              title: wordsFor(answer.metric),
              cell: ({ value }) => MEASURES[answer.metric](value),
            },
            { title: "Share", cell: ({ value }) => <b>{percent(value / total)}</b> },
          ]}
        />
        <MoreRows name={name} shown={rows.length} omitted={calls.length - rows.length} />
      </div>
    );
  };
  return (
    <>
      <div class="calls">
        {table("Caller", callers, "none: the stack begins here")}
        {table("Callee", callees, "itself")}
      </div>
      {answer.omitted_nodes > 0 && (
        <p class="footnote">
          The smallest {plural(answer.omitted_nodes, "frame")} are merged, so this covers{" "}
          {percent(total / answer.total)} of what passes through the method.
        </p>
      )}
    </>
  );
}

/** Walks on to a neighbour. */
function Neighbour({ name, unnamed }: { name?: string; unnamed: string }) {
  if (!name || STAND_INS.includes(name)) return <span class="muted">{name ?? unnamed}</span>;
  return (
    <Link to={refocus({ frame: splitLine(name)[0] })}>
      <CodeName name={name} />
    </Link>
  );
}
