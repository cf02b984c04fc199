import { useQuery, useSeries } from "../api/query";
import type { Amount, CpuRow, Summary } from "../api/types";
import { stepsOf } from "../charts/steps";
import { TimeChart } from "../charts/time-chart";
import { cpuTrace } from "../charts/traces";
import { FlamePanel } from "../flame/panel";
import { cores, count, duration, known, percent, whole } from "../format/units";
import { PackagesField } from "../parts/field";
import { IntervalBar } from "../parts/interval";
import { Link, Tabs, titleOf } from "../parts/link";
import { Nothing, useNone } from "../parts/nothing";
import { Panel } from "../parts/panel";
import { RowKey, type Grouping } from "../parts/row-key";
import { CsvLink, MoreRows, rowLimit, Table } from "../parts/table";
import { Stat } from "../parts/text";
import { hasOmissions, WarningBadge } from "../parts/warnings";
import { useScope } from "../state/scope";
import { choice } from "../state/url";
import { MethodPanel } from "./method";

const GROUPS = ["origin_line", "origin", "site", "line", "thread", "instance"] as const;

const NONE = "No CPU samples were taken in this range.";

export function CpuView() {
  const group = choice("group_by", GROUPS);
  const summary = useQuery("cpu", { group_by: group, limit: rowLimit("rows", 10) });
  // Asked apart from the table, so that it stays while the grouping changes.
  const totals = useQuery("cpu", { group_by: "service", limit: 1 });
  const actions = (
    <>
      <PackagesField />
      <Link class="button quiet" to={{ view: "diff", metric: "cpu", ...useScope().focus }}>
        Compare
      </Link>
    </>
  );
  const tableActions = (
    <>
      <Tabs name="group_by" label="Group by" options={GROUPS} value={group} />
      <CsvLink route="cpu" params={{ group_by: group }} />
    </>
  );
  return (
    <>
      <Panel title="CPU time" hint="with 95% intervals" query={totals} actions={actions}>
        {(answer) =>
          answer.total.samples ? (
            <Totals answer={answer} />
          ) : (
            <Nothing summary={answer}>{NONE}</Nothing>
          )
        }
      </Panel>
      <MethodPanel metric="cpu" />
      <Panel title="Busiest code" hint="by CPU time" query={summary} actions={tableActions} brief>
        {(answer) =>
          answer.total.samples ? (
            <>
              <Rows answer={answer} by={{ group, groups: GROUPS, name: "group_by" }} />
              <MoreRows name="rows" shown={answer.rows.length} omitted={answer.omitted_rows} />
            </>
          ) : (
            <Nothing summary={answer}>{NONE}</Nothing>
          )
        }
      </Panel>
      <FlamePanel title="Flame graph" metric="cpu" empty={NONE} />
      <CpuLane />
    </>
  );
}

const bounds = ({ low, high }: Amount): string => `${duration(low)} to ${duration(high)}`;

function Totals({ answer: { total, observed_ns } }: { answer: Summary<CpuRow> }) {
  const { estimate, low, high, per_second, fleet_per_second } = total.cpu_ns;
  const asCores = (ns: number) => count((ns / estimate) * ((per_second ?? 0) / 1e9));
  return (
    <div class="stats">
      <Stat label="One instance" value={known(per_second, cores)}>
        {per_second !== null && `${asCores(low)} to ${asCores(high)}`}
      </Stat>
      <Stat label="All instances" value={known(fleet_per_second, cores)}>
        over {duration(observed_ns)} observed
      </Stat>
      <Stat label="Total time" value={duration(estimate)}>
        {bounds(total.cpu_ns)}
      </Stat>
      <Stat label="Samples" value={whole(total.samples)} />
    </div>
  );
}

function Rows({ answer: { rows, total }, by }: { answer: Summary<CpuRow>; by: Grouping }) {
  const widest = Math.max(...rows.map(({ cpu_ns }) => cpu_ns.high)) || 1;
  const name = (row: CpuRow) => (
    <RowKey by={by} row={row}>
      {row.warnings
        // `java_only` applies to every row alike, so only the heading shows it.
        .filter((code) => code !== "java_only")
        .map((code) => (
          <WarningBadge key={code} code={code} />
        ))}
    </RowKey>
  );
  const bar = ({ cpu_ns: time }: CpuRow) => (
    <IntervalBar
      low={time.low / widest}
      estimate={time.estimate / widest}
      high={time.high / widest}
      label={bounds(time)}
    />
  );
  return (
    <Table
      rows={rows}
      columns={[
        { title: titleOf(by.group), kind: "name", cell: name },
        { title: "Time", cell: ({ cpu_ns }) => <b>{duration(cpu_ns.estimate)}</b> },
        { title: "95% interval", kind: "figure", cell: bar },
        {
          title: "Bounds",
          spare: true,
          cell: ({ cpu_ns }) => <span class="muted">{bounds(cpu_ns)}</span>,
        },
        {
          title: "Share",
          cell: ({ cpu_ns }) => <b>{percent(cpu_ns.estimate / (total.cpu_ns.estimate || 1))}</b>,
        },
        {
          title: "Cores",
          hint: "For one instance",
          cell: ({ cpu_ns }) => known(cpu_ns.per_second, (ns) => count(ns / 1e9)),
        },
        { title: "Samples", cell: ({ samples }) => whole(samples) },
      ]}
    />
  );
}

function CpuLane() {
  const query = useSeries(["cpu"]);
  const idle = useNone("No CPU samples in this range");
  return (
    <Panel title="CPU over time" hint="cores, for one instance" class="lane" query={query} brief>
      {(answers) => (
        <TimeChart
          label="CPU over time"
          steps={stepsOf(answers)}
          traces={[cpuTrace(answers[0])]}
          unit={(ns) => count(ns / 1e9)}
          omissions={hasOmissions(answers)}
          idle={idle}
        />
      )}
    </Panel>
  );
}
