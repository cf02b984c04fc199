// The rows of an answer about what is still held.
import type { Change, Live, LiveRow } from "../api/types";
import { bytes, count, duration, known, percent, perSecond, signed, whole } from "../format/units";
import { IntervalBar } from "../parts/interval";
import { titleOf } from "../parts/link";
import { RowKey, type Grouping } from "../parts/row-key";
import { Table } from "../parts/table";
import { Badge } from "../parts/text";
import { WarningBadge } from "../parts/warnings";

/** Each kind's words, and its metrics. */
export const KINDS = {
  live: {
    meaning: "objects that survived the latest collection of the whole heap, with 95% intervals",
    things: "Objects",
    objects: "live_objects",
    bytes: "live_bytes",
  },
  native: {
    meaning: "blocks taken from malloc while recording and not freed, with 95% intervals",
    things: "Blocks",
    objects: "native_blocks",
    bytes: "native_bytes",
  },
} as const;

export type HeldKind = keyof typeof KINDS;

export const changeBounds = ({ low, high }: Change): string =>
  `${signed(low, bytes)} to ${signed(high, bytes)}`;

export const atMost = (ns: number): string => `≤ ${duration(ns)}`;

export function HeldRows({ answer, kind, by }: { answer: Live; kind: HeldKind; by: Grouping }) {
  const { rows, total, instances } = answer;
  const widest = Math.max(...rows.map((row) => row.bytes.high)) || 1;
  const bounds = ({ bytes: { low, high } }: LiveRow) => `${bytes(low)} to ${bytes(high)}`;
  const bar = (row: LiveRow) => (
    <IntervalBar
      low={row.bytes.low / widest}
      estimate={row.bytes.estimate / widest}
      high={row.bytes.high / widest}
      tone={row.change?.leaking ? "critical" : undefined}
      label={bounds(row)}
    />
  );
  const name = (row: LiveRow) => (
    <RowKey by={by} row={row}>
      {Boolean(row.change?.leaking) && (
        <Badge tone="critical" title="It rose through several views without levelling off">
          leaking{instances > 1 && ` in ${row.change!.leaking} of ${instances}`}
        </Badge>
      )}
      {row.warnings.map((code) => (
        <WarningBadge key={code} code={code} />
      ))}
    </RowKey>
  );
  const changed = ({ change }: LiveRow) => {
    const text = known(change?.estimate, (value) => signed(value, bytes));
    const isClear = change && (change.low > 0 || change.high < 0);
    return isClear ? <b>{text}</b> : <span class="muted">{text}</span>;
  };
  const hasChange = total.change !== null;
  return (
    <Table
      rows={rows}
      columns={[
        { title: titleOf(by.group), kind: "name", cell: name },
        { title: "Bytes", cell: (row) => <b>{bytes(row.bytes.estimate)}</b> },
        { title: "95% interval", kind: "figure", cell: bar },
        !hasChange && { title: "Bounds", cell: (row) => <span class="muted">{bounds(row)}</span> },
        {
          title: "Share",
          spare: true,
          cell: (row) => percent(row.bytes.estimate / (total.bytes.estimate || 1)),
        },
        hasChange && {
          title: "Change",
          hint: "From an early view in the range to the latest. Bold where its interval leaves out zero",
          cell: changed,
        },
        hasChange && {
          title: "Change's bounds",
          cell: ({ change }) => <span class="muted">{change && changeBounds(change)}</span>,
        },
        hasChange && {
          title: "Rate",
          spare: true,
          cell: ({ change }) => known(change?.per_second, (rate) => signed(rate, perSecond(bytes))),
        },
        {
          title: "Median age",
          hint: "Of its bytes. Ages are upper bounds, up to twice too high",
          cell: ({ age }) => known(age?.median_ns, atMost),
        },
        { title: "Oldest", cell: ({ age }) => known(age?.oldest_ns, atMost) },
        {
          title: KINDS[kind].things,
          cell: ({ objects }) => known(objects && Math.round(objects.estimate), count),
        },
        { title: "Samples", spare: true, cell: (row) => whole(row.samples) },
      ]}
    />
  );
}
