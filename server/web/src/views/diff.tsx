import { useContext } from "preact/hooks";
import { MOST_ROWS, all, useQuery, useUnscoped } from "../api/query";
import type { Diff } from "../api/types";
import { FlameControls, flameParams, viewing } from "../flame/controls";
import { Differential } from "../flame/differential";
import { span } from "../format/time";
import { wordsFor } from "../format/units";
import { Link, Tabs } from "../parts/link";
import { Answered, Failure, Panel } from "../parts/panel";
import { CsvLink, MoreRows, rowLimit } from "../parts/table";
import { Empty } from "../parts/text";
import { overlaps, rangeParams, resolve, storedRange, type Range } from "../state/range";
import { Refresh, selection, useScope, type Selection } from "../state/scope";
import { choice, param, zone } from "../state/url";
import { Baseline, baseSelection } from "./baseline";
import { lacking, nameOf, Rows, Totals, unitOf, type Side } from "./verdicts";

const METRICS = ["objects", "bytes", "cpu"] as const;
const COMPARISONS = ["rate", "share", "total"] as const;

/** Lines move between releases, so methods come first. */
const GROUPS = ["origin", "origin_line", "class", "site", "line", "size", "thread"] as const;

const CPU_GROUPS = ["origin", "origin_line", "site", "line", "thread"] as const;

/** More rows are asked for than shown, so that the count of changes covers them all. */
const COUNTED_ROWS = 1000;

export function DiffView() {
  const base = baseSelection();
  return (
    <>
      <Baseline />
      {base && <WithRange base={base} />}
    </>
  );
}

/** With no range given, each side has its own latest data: last week's release is not running now. */
function WithRange({ base }: { base: Selection }) {
  const { now } = useContext(Refresh);
  const text = { from: param("base_from") ?? param("from"), to: param("base_to") ?? param("to") };
  return (
    <Answered query={useUnscoped("services", { ...base, limit: MOST_ROWS })}>
      {({ services }) => {
        if (services.length === 0) return <Empty>No instance matches the baseline.</Empty>;
        try {
          const stored = storedRange(services);
          return (
            <Compared
              base={base}
              range={resolve(text, stored, now)}
              latest={resolve({}, stored, now)}
            />
          );
        } catch (error) {
          return (
            <Failure title="The baseline has a bad range." message={(error as Error).message} />
          );
        }
      }}
    </Answered>
  );
}

function Compared({ base, range, latest }: { base: Selection; range: Range; latest: Range }) {
  const scope = useScope();
  const [compare, metric] = [choice("compare", COMPARISONS), choice("metric", METRICS)];
  const groupings = metric === "cpu" ? CPU_GROUPS : GROUPS;
  const group = choice("group_by", groupings);
  const samples = metric === "cpu" ? "CPU samples" : "allocation samples";
  const baseFilter = { ...base, ...rangeParams(range) };
  const prefixed = Object.entries(baseFilter).map(
    ([name, value]) => [`base_${name}`, value] as const,
  );
  const params = {
    ...Object.fromEntries(prefixed),
    compare,
    metric,
    group_by: group,
    warm_up: param("warm_up"),
  };
  const shown = rowLimit("rows", 10);
  const diff = useQuery("allocations/diff", { ...params, limit: Math.max(shown, COUNTED_ROWS) });
  const flameMetric = { metric: diff.data?.metric ?? metric };
  // The server keeps a slice or a roll-up from being on both sides, so its ranges are the ones to draw.
  const ranges: [Range, Range] = [used(diff.data?.base, range), used(diff.data, scope.range)];
  const [baseRange, currentRange] = ranges.map(({ from, to }) => ({
    from: new Date(from).toISOString(),
    to: new Date(to).toISOString(),
  }));
  const flames = all(
    useQuery("flamegraph", { ...base, ...baseRange, ...flameMetric, ...flameParams() }),
    useQuery("flamegraph", { ...currentRange, ...flameMetric, ...flameParams() }),
    diff,
  );
  const measures = (
    <>
      <Tabs name="metric" label="Count" options={METRICS} value={flameMetric.metric} />
      <Tabs name="compare" label="Compare" options={COMPARISONS} value={compare} />
    </>
  );
  const groups = (
    <>
      <Tabs name="group_by" label="Group by" options={groupings} value={group} />
      <CsvLink route="allocations/diff" params={params} />
    </>
  );
  const sides: [Side, Side] = [
    { selection: base, range: ranges[0] },
    { selection: selection(), range: ranges[1] },
  ];
  if (diff.data && lacking(diff.data).includes(true)) {
    return (
      <Panel title="Verdict" query={diff} actions={measures} brief>
        {(answer) => (
          <NoVerdict samples={samples} lacks={lacking(answer)} sides={sides} latest={latest} />
        )}
      </Panel>
    );
  }
  return (
    <div class="view">
      <Panel
        title="Verdict"
        hint="allows for sampling error, variation, and the number of rows tested"
        query={diff}
        actions={measures}
      >
        {(answer) => <Totals answer={answer} sides={sides} />}
      </Panel>
      <Panel
        title="Changes"
        hint={`in ${compare} of ${wordsFor(flameMetric.metric)}`}
        query={diff}
        actions={groups}
        brief
      >
        {(answer) => (
          <>
            <Rows
              answer={answer}
              shown={shown}
              by={{ group, groups: groupings, name: "group_by" }}
            />
            <MoreRows
              name="rows"
              shown={shown}
              omitted={Math.max(answer.rows.length + answer.omitted_rows - shown, 0)}
            />
          </>
        )}
      </Panel>
      <Panel title="Differential flame graph" query={flames} actions={<FlameControls />} brief>
        {([base, current, answer]) =>
          base.total && current.total ? (
            <Differential
              base={base}
              current={current}
              compare={answer.compare}
              unit={unitOf(answer)}
              viewing={viewing()}
            />
          ) : (
            <Empty>
              The {base.total ? "current selection" : "baseline"} has no {samples}.
            </Empty>
          )
        }
      </Panel>
    </div>
  );
}

/** Says which side has nothing, and offers the baseline's own latest data. */
function NoVerdict(props: { samples: string; lacks: boolean[]; sides: Side[]; latest: Range }) {
  const { samples, lacks, sides, latest } = props;
  const isNarrowed = Object.keys(useScope().focus).length > 0;
  const none = `has no ${samples}${isNarrowed ? " that match the filters" : ""}`;
  const { from, to } = rangeParams(latest);
  return (
    <div class="empty">
      <b>No data to compare.</b>
      {sides.map(
        ({ selection, range }, i) =>
          lacks[i] && (
            <p key={i}>
              The {i ? "current side" : "baseline"}, {nameOf(selection)}, {none} from{" "}
              {span(range, zone())}.
            </p>
          ),
      )}
      {lacks[0] && !overlaps(latest, sides[0]!.range) && (
        <Link class="button" to={{ base_from: from, base_to: to }}>
          Use the baseline's latest data, {span(latest, zone())}
        </Link>
      )}
    </div>
  );
}

function used(window: Diff["base"] | undefined, asked: Range): Range {
  return window?.from && window.to
    ? { from: Date.parse(window.from), to: Date.parse(window.to) }
    : asked;
}
