import { useQuery } from "../api/query";
import type { AllocationRow, Allocations, Amount, Measure } from "../api/types";
import { FlamePanel } from "../flame/panel";
import {
  bytes,
  count,
  duration,
  known,
  MEASURES,
  percent,
  perSecond,
  UNKNOWN,
  whole,
} from "../format/units";
import { PackagesField } from "../parts/field";
import { IntervalBar } from "../parts/interval";
import { Tabs, titleOf } from "../parts/link";
import { Nothing } from "../parts/nothing";
import { Panel } from "../parts/panel";
import { RowKey, type Grouping } from "../parts/row-key";
import { CsvLink, MoreRows, rowLimit, Table } from "../parts/table";
import { Empty, Stat } from "../parts/text";
import { WarningBadge } from "../parts/warnings";
import { setting } from "../state/evidence";
import { useScope } from "../state/scope";
import { choice } from "../state/url";
import { AllocationLane } from "./lanes";
import { MethodPanel } from "./method";

const GROUPS = [
  "origin_line",
  "origin",
  "class",
  "site",
  "line",
  "size",
  "thread",
  "instance",
] as const;
const METRICS = ["objects", "bytes"] as const;

const NONE = "No allocations were sampled in this range.";

export function AllocationsView() {
  const asked = setting("metric", METRICS);
  const group = choice("group_by", GROUPS);
  const params = { group_by: group, sort: asked };
  const summary = useQuery("allocations", { ...params, limit: rowLimit("rows", 10) });
  // Asked apart from the table, so that it stays while the grouping changes.
  const totals = useQuery("allocations", { group_by: "service", limit: 1 });
  const flameMetric = asked === "bytes" ? asked : undefined;
  const sized = ((summary.data ?? totals.data)?.total.sized_share ?? 1) === 1;
  const isLog = totals.data !== undefined && isOfLogs(totals.data);
  const measure = sized ? asked : "bytes";
  const metricTabs = sized && (
    <Tabs name="metric" label="Count" options={METRICS} value={measure} />
  );
  const tableActions = (
    <>
      <Tabs name="group_by" label="Group by" options={GROUPS} value={group} />
      <CsvLink route="allocations" params={params} />
    </>
  );
  return (
    <>
      <Panel
        title="Allocated"
        hint="for one instance, with 95% intervals"
        query={totals}
        actions={
          <>
            <PackagesField />
            {metricTabs}
          </>
        }
      >
        {(answer) =>
          isEmpty(answer) ? <Nothing summary={answer}>{NONE}</Nothing> : <Totals answer={answer} />
        }
      </Panel>
      <MethodPanel metric={flameMetric} />
      <Panel
        title="Top allocators"
        hint={`by ${measure}`}
        query={summary}
        actions={tableActions}
        brief
      >
        {(answer) =>
          isEmpty(answer) ? (
            <Nothing summary={answer}>{NONE}</Nothing>
          ) : isOfLogs(answer) && group !== "instance" ? (
            <Empty>A GC log tells how much was allocated, but not what, or by which code.</Empty>
          ) : (
            <>
              <Rows
                answer={answer}
                measure={measure}
                by={{ group, groups: GROUPS, name: "group_by" }}
              />
              <MoreRows name="rows" shown={answer.rows.length} omitted={answer.omitted_rows} />
            </>
          )
        }
      </Panel>
      {!isLog && <FlamePanel title="Flame graph" metric={flameMetric} empty={NONE} />}
      <AllocationLane measure={measure} brief />
    </>
  );
}

const isEmpty = ({ rows }: Allocations) => rows.length === 0;

const isOfLogs = ({ estimators }: Allocations) => estimators.join() === "gc_log";

/** The figures, and beside them what they rest on. */
function Totals({ answer }: { answer: Allocations }) {
  const { total, observed_ns, duty_cycle, estimators } = answer;
  const { objects, exact_objects: exact } = total;
  const { behind } = useScope();
  const rate = (label: string, measure: Measure) => {
    const [amount, unit] = [total[measure], MEASURES[measure]];
    const part =
      measure === "objects" &&
      total.sized_share < 1 &&
      `, for ${percent(total.sized_share)} of the bytes`;
    return (
      <Stat label={label} value={known(amount?.per_second, perSecond(unit))}>
        {amount ? bounds(amount, measure) : "sizes were not recorded"}
        {amount && part}
      </Stat>
    );
  };
  const fleet = objects?.fleet_per_second && total.sized_share === 1 ? "objects" : "bytes";
  return (
    <div class="stats">
      {rate("Objects", "objects")}
      {rate("Bytes", "bytes")}
      <Stat
        label="All instances"
        value={known(total[fleet]?.fleet_per_second, perSecond(MEASURES[fleet]))}
      >
        {fleet}, over {duration(observed_ns)} observed
      </Stat>
      {isOfLogs(answer) ? (
        <Stat label="Source" value="GC log">
          the heap's rise between collections
        </Stat>
      ) : (
        <Stat label="Samples" value={whole(total.samples)}>
          {estimators.join(", ").replaceAll("_", " ")}, over {known(duty_cycle, percent)} of the
          time
        </Stat>
      )}
      {exact !== null && objects && (
        <Stat label={behind.length ? "Counted so far" : "Exact count"} value={count(exact)}>
          {objects.low <= exact && exact <= objects.high ? "inside" : "outside"}{" "}
          {count(objects.low)} to {count(objects.high)}
        </Stat>
      )}
    </div>
  );
}

/**
 * The factor that turns a total into a rate. A row with no samples has no rate to derive it from,
 * so the answer's `seconds` are used.
 */
function toRate({ estimate, per_second }: Amount, seconds = Infinity): number {
  return per_second && estimate ? per_second / estimate : 1 / seconds;
}

function bounds(amount: Amount, measure: Measure, seconds?: number): string {
  const rate = (value: number) => MEASURES[measure](value * toRate(amount, seconds));
  return `${rate(amount.low)} to ${rate(amount.high)}`;
}

function Rows({ answer, measure, by }: { answer: Allocations; measure: Measure; by: Grouping }) {
  const { rows, total } = answer;
  const seconds = answer.observed_ns / 1e9;
  const [unit, other] = [MEASURES[measure], measure === "objects" ? "bytes" : "objects"] as const;
  const amountOf = (row: AllocationRow) => row[measure] ?? row.bytes;
  const asRate = (row: AllocationRow, value: number) => value * toRate(amountOf(row), seconds);
  const exactOf = (row: AllocationRow) => {
    const exact = row[`exact_${measure}`];
    return exact === null ? undefined : asRate(row, exact);
  };
  const widest = Math.max(
    ...rows.map((row) => Math.max(asRate(row, amountOf(row).high), exactOf(row) ?? 0)),
  );
  const bar = (row: AllocationRow) => {
    const [amount, exact] = [amountOf(row), exactOf(row)];
    const at = (value: number) => asRate(row, value) / (widest || 1);
    return (
      <IntervalBar
        low={at(amount.low)}
        estimate={at(amount.estimate)}
        high={at(amount.high)}
        exact={exact && exact / widest}
        label={bounds(amount, measure, seconds)}
      />
    );
  };
  const name = (row: AllocationRow) => (
    <RowKey by={by} row={row}>
      {row.warnings
        .filter((code) => code !== "sizes_unknown")
        .map((code) => (
          <WarningBadge key={code} code={code} />
        ))}
    </RowKey>
  );
  const meanSize = ({ objects, bytes: size, sized_share }: AllocationRow) =>
    objects?.estimate ? bytes((size.estimate * sized_share) / objects.estimate) : UNKNOWN;
  return (
    <Table
      rows={rows}
      columns={[
        { title: titleOf(by.group), kind: "name", cell: name },
        { title: `${measure}/s`, cell: (row) => <b>{known(amountOf(row).per_second, unit)}</b> },
        { title: "95% interval", kind: "figure", cell: bar },
        {
          title: "Bounds",
          spare: true,
          cell: (row) => <span class="muted">{bounds(amountOf(row), measure, seconds)}</span>,
        },
        rows.some((row) => exactOf(row) !== undefined) && {
          title: "Exact",
          hint: "The true rate, counted by the runtime. It is the dot on the bar.",
          cell: (row) => known(exactOf(row), unit),
        },
        {
          title: "Share",
          hint: `Of all ${measure}, corrected for the sampler's bias towards large objects`,
          cell: (row) => <b>{percent(amountOf(row).estimate / (amountOf(total).estimate || 1))}</b>,
        },
        {
          title: "Raw share",
          spare: true,
          hint: "Of the samples, which is what an uncorrected profiler shows",
          cell: (row) => percent(row.samples / (total.samples || 1)),
        },
        { title: "Samples", cell: (row) => whole(row.samples) },
        total.objects !== null && {
          title: `${other}/s`,
          cell: (row) => known(row[other]?.per_second, MEASURES[other]),
        },
        total.objects !== null && { title: "Mean size", cell: meanSize },
      ]}
    />
  );
}
