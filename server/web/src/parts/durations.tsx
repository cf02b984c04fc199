import type { Params } from "../api/client";
import { useQuery } from "../api/query";
import type { DurationRow, Summary } from "../api/types";
import { duration, known, percent, whole } from "../format/units";
import { setting } from "../state/evidence";
import { useScope } from "../state/scope";
import { IntervalBar } from "./interval";
import { Tabs, titleOf } from "./link";
import { Nothing } from "./nothing";
import { Panel } from "./panel";
import { RowKey, type Grouping } from "./row-key";
import { CsvLink, MoreRows, rowLimit, Table } from "./table";
import { Stat } from "./text";
import { hasOmissions } from "./warnings";

interface Props {
  title: string;
  hint?: string;
  route: "gc/pauses" | "gc/cycles" | "gc/phases" | "gc/stalls" | "safepoints" | "locks";
  params?: Params;
  /** The stem of its parameters in the address. */
  name: string;
  groups: readonly [string, ...string[]];
  empty: string;
  brief?: boolean;
  class?: string;
}

/** Counts and percentiles of one kind of event, by a group of the reader's choice. */
export function DurationPanel({ route, params, name, groups, empty, ...panel }: Props) {
  const group = setting(`${name}_by`, groups);
  const asked = { ...params, group_by: group };
  const query = useQuery(route, { ...asked, limit: rowLimit(`${name}_rows`, 10) });
  const actions = (
    <>
      <Tabs name={`${name}_by`} label="Group by" options={groups} value={group} />
      <CsvLink route={route} params={asked} />
    </>
  );
  return (
    <Panel {...panel} query={query} actions={actions}>
      {(summary) =>
        summary.total.count === 0 ? (
          <Nothing summary={summary}>{empty}</Nothing>
        ) : (
          <>
            <DurationTable summary={summary} by={{ group, groups, name: `${name}_by` }} />
            <MoreRows
              name={`${name}_rows`}
              shown={summary.rows.length}
              omitted={summary.omitted_rows}
            />
          </>
        )
      }
    </Panel>
  );
}

export function DurationStats({ noun, summary }: { noun: string; summary: Summary<DurationRow> }) {
  const { total, observed_ns } = summary;
  const { behind } = useScope();
  if (!observed_ns && !total.count && hasOmissions(summary)) {
    return <Stat label={noun} value="Not recorded" />;
  }
  const isSummed = summary.warnings.some(({ code }) => code === "pauses_from_cycles");
  const time = (ns: number) => known(total.count ? ns : null, duration);
  return (
    <>
      <Stat label={noun} value={known(observed_ns || total.count ? total.count : null, whole)}>
        in {duration(observed_ns)} observed
      </Stat>
      <Stat label="Total time" value={time(total.sum_ns)}>
        {known(total.time_share, percent)} of the time
      </Stat>
      <Stat label="Median" value={time(total.p50_ns)}>
        within 1%
      </Stat>
      <Stat label="p99" value={time(total.p99_ns)}>
        within 1%
      </Stat>
      <Stat label="Worst" value={time(total.max_ns)}>
        {behind.length ? "so far; data is still due" : isSummed ? "at most" : "exact"}
      </Stat>
    </>
  );
}

function DurationTable({ summary, by }: { summary: Summary<DurationRow>; by: Grouping }) {
  const { rows, total } = summary;
  const bar = ({ sum_ns }: DurationRow) => {
    const share = sum_ns / (total.sum_ns || 1);
    return <IntervalBar low={share} estimate={share} high={share} label={percent(share)} />;
  };
  return (
    <Table
      rows={rows}
      columns={[
        { title: titleOf(by.group), kind: "name", cell: (row) => <RowKey by={by} row={row} /> },
        { title: "Count", cell: (row) => whole(row.count) },
        { title: "Total", cell: (row) => <b>{duration(row.sum_ns)}</b> },
        { title: "Share of total", kind: "figure", spare: true, cell: bar },
        { title: "Median", cell: (row) => duration(row.p50_ns) },
        { title: "P99", cell: (row) => duration(row.p99_ns) },
        { title: "Worst", cell: (row) => duration(row.max_ns) },
        total.max_time_to_safepoint_ns !== undefined && {
          title: "To safepoint",
          hint: "The longest that threads took to stop",
          cell: (row) => known(row.max_time_to_safepoint_ns, duration),
        },
      ]}
    />
  );
}

/** The same panel, for a kind of event that most programs have none of. */
export function RareDurationPanel(props: Omit<Props, "empty">) {
  const { data, error, loading } = useQuery(props.route, { ...props.params, limit: 1 });
  if (!error && !data?.total.count) return <div hidden aria-busy={loading} />;
  return <DurationPanel {...props} empty="None in this range." />;
}
