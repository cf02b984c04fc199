import { useContext } from "preact/hooks";
import { MOST_ROWS, all, useQuery, useUnscoped } from "../api/query";
import type { Diff, DiffRow } from "../api/types";
import { Differential } from "../flame/differential";
import { FlameSearch } from "../flame/flame-graph";
import { span } from "../format/time";
import {
  change,
  MEASURES,
  percent,
  perSecond,
  plural,
  UNKNOWN,
  whole,
  type Unit,
} from "../format/units";
import { RowKey } from "../parts/durations";
import { IntervalBar } from "../parts/interval";
import { Tabs } from "../parts/link";
import { Answered, Failure, Panel } from "../parts/panel";
import { CsvLink, MoreRows, rowLimit, Table } from "../parts/table";
import { Badge, Empty, Stat } from "../parts/text";
import { rangeParams, resolve, storedRange, type Range } from "../state/range";
import { Refresh, useScope, type Selection } from "../state/scope";
import { choice, param, zone } from "../state/url";
import { GROUPS, METRICS } from "./allocations";
import { Baseline, baseSelection } from "./baseline";

const COMPARISONS = ["rate", "share", "total"] as const;
const TONES = { more: "critical", fewer: "good", inconclusive: "neutral" } as const;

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
          return <Compared base={base} range={resolve(text, storedRange(services), now)} />;
        } catch (error) {
          return (
            <Failure title="The baseline has a bad range." message={(error as Error).message} />
          );
        }
      }}
    </Answered>
  );
}

function Compared({ base, range }: { base: Selection; range: Range }) {
  const scope = useScope();
  const [compare, metric, group] = [
    choice("compare", COMPARISONS),
    choice("metric", METRICS),
    choice("group_by", GROUPS),
  ];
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
  const diff = useQuery("allocations/diff", { ...params, limit: rowLimit("rows", 10) });
  const flameMetric = { metric: diff.data?.metric ?? metric };
  // The server keeps a slice or a roll-up from being on both sides, so its ranges are the ones to draw.
  const ranges: [Range, Range] = [used(diff.data?.base, range), used(diff.data, scope.range)];
  const [baseRange, currentRange] = ranges.map(({ from, to }) => ({
    from: new Date(from).toISOString(),
    to: new Date(to).toISOString(),
  }));
  const flames = all(
    useUnscoped("flamegraph", { ...base, ...baseRange, ...flameMetric }),
    useQuery("flamegraph", { ...currentRange, ...flameMetric }),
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
      <Tabs name="group_by" label="Group by" options={GROUPS} value={group} />
      <CsvLink route="allocations/diff" params={params} />
    </>
  );
  return (
    <div class="view">
      <Panel
        title="Verdict"
        hint="allows for sampling error, variation, and the number of rows tested"
        query={diff}
        actions={measures}
      >
        {(answer) => <Totals answer={answer} ranges={ranges} />}
      </Panel>
      <Panel
        title="Changes"
        hint={`in ${compare} of ${flameMetric.metric}`}
        query={diff}
        actions={groups}
        brief
      >
        {(answer) =>
          answer.rows.length === 0 ? (
            <Empty>Neither side has allocation samples.</Empty>
          ) : (
            <>
              <Rows answer={answer} group={group} />
              <MoreRows name="rows" shown={answer.rows.length} omitted={answer.omitted_rows} />
            </>
          )
        }
      </Panel>
      <Panel title="Differential flame graph" query={flames} actions={<FlameSearch />} brief>
        {([base, current, answer]) =>
          base.total && current.total ? (
            <Differential
              base={base}
              current={current}
              compare={answer.compare}
              unit={unitOf(answer)}
            />
          ) : (
            <Empty>
              The {base.total ? "current selection" : "baseline"} has no allocation samples.
            </Empty>
          )
        }
      </Panel>
    </div>
  );
}

function used(window: Diff["base"] | undefined, asked: Range): Range {
  return window?.from && window.to
    ? { from: Date.parse(window.from), to: Date.parse(window.to) }
    : asked;
}

function unitOf({ compare, metric }: Pick<Diff, "compare" | "metric">): Unit {
  return { share: percent, rate: perSecond(MEASURES[metric]), total: MEASURES[metric] }[compare];
}

const bounds = ({ ratio }: DiffRow) => `${change(ratio.low)} to ${change(ratio.high)}`;

function Totals({ answer, ranges }: { answer: Diff; ranges: [Range, Range] }) {
  const { total, rows } = answer;
  const unit = unitOf(answer);
  const shares = answer.compare === "share";
  const tally = (verdict: string) => rows.filter((row) => row.verdict === verdict).length;
  return (
    <div class="stats">
      <Stat label="Rows that changed" value={`${tally("more")} up, ${tally("fewer")} down`}>
        of the {whole(rows.length)} shown
      </Stat>
      {shares ? (
        <Stat label="Overall" value={UNKNOWN}>
          shares add up to 100%, so when one rises the others fall
        </Stat>
      ) : (
        <Stat label="Overall" value={change(total.ratio.estimate)}>
          <Badge tone={TONES[total.verdict]}>{total.verdict}</Badge> {bounds(total)}
          {answer.smallest_rise !== null &&
            `; a rise of ${percent(answer.smallest_rise)} would show`}
        </Stat>
      )}
      <Stat
        label="Baseline"
        value={shares ? plural(total.base_samples, "sample") : unit(total.base)}
      >
        {span(ranges[0], zone())}
      </Stat>
      <Stat label="Current" value={shares ? plural(total.samples, "sample") : unit(total.current)}>
        {span(ranges[1], zone())}
      </Stat>
    </div>
  );
}

function Rows({ answer, group }: { answer: Diff; group: string }) {
  const unit = unitOf(answer);
  // A log scale from a quarter to four times, so that halving and doubling look alike.
  const at = (ratio: number | null) =>
    Math.min(Math.max(0.5 + Math.log2(ratio ?? Infinity) / 4, 0), 1);
  const bar = (row: DiffRow) => (
    <IntervalBar
      origin={0.5}
      low={at(row.ratio.low)}
      estimate={at(row.ratio.estimate)}
      high={at(row.ratio.high)}
      tone={TONES[row.verdict]}
      label={bounds(row)}
    />
  );
  return (
    <Table
      rows={answer.rows}
      columns={[
        { title: group, kind: "name", cell: ({ key }) => <RowKey group={group} name={key} /> },
        {
          title: "Verdict",
          kind: "text",
          cell: ({ verdict }) => <Badge tone={TONES[verdict]}>{verdict}</Badge>,
        },
        {
          title: "Change",
          cell: ({ ratio, base }) => <b>{base ? change(ratio.estimate) : "new"}</b>,
        },
        {
          title: "Interval",
          hint: "From a quarter to four times; the line is no change",
          kind: "figure",
          cell: bar,
        },
        { title: "Bounds", cell: (row) => <span class="muted">{bounds(row)}</span> },
        { title: "Baseline", cell: (row) => unit(row.base) },
        { title: "Current", cell: (row) => unit(row.current) },
        { title: "Samples", cell: (row) => `${whole(row.base_samples)} → ${whole(row.samples)}` },
      ]}
    />
  );
}
