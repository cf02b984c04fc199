// What a diff's answer says, in words and rows.
import type { Diff, DiffRow } from "../api/types";
import { span } from "../format/time";
import {
  change,
  MEASURES,
  percent,
  plural,
  rateOf,
  UNKNOWN,
  whole,
  type Unit,
} from "../format/units";
import { IntervalBar } from "../parts/interval";
import { titleOf } from "../parts/link";
import { RowKey, type Grouping } from "../parts/row-key";
import { Table } from "../parts/table";
import { Badge, Stat } from "../parts/text";
import type { Range } from "../state/range";
import type { Selection } from "../state/scope";
import { zone } from "../state/url";

const TONES = { more: "critical", fewer: "good", inconclusive: "neutral" } as const;

export interface Side {
  selection: Selection;
  range: Range;
}

export function nameOf({ service, instance, selector }: Selection): string {
  return [service ?? (!instance && "all services"), instance, selector].filter(Boolean).join(" · ");
}

export function unitOf({ compare, metric }: Pick<Diff, "compare" | "metric">): Unit {
  return { share: percent, rate: rateOf(metric), total: MEASURES[metric] }[compare];
}

const isUnbounded = ({ ratio }: DiffRow): boolean => ratio.low === 0 && ratio.high === null;

/**
 * Whether the baseline, and the current side, has nothing to compare. A side that was observed and
 * idle is not lacking: its zero is a measurement.
 */
export function lacking({ total }: Diff): [boolean, boolean] {
  return [
    isUnbounded(total) && total.base_samples === 0,
    isUnbounded(total) && total.samples === 0,
  ];
}

function bounds(row: DiffRow): string {
  const { low, high } = row.ratio;
  if (isUnbounded(row)) return "no bounds";
  return high === null ? `${change(low)} or more` : `${change(low)} to ${change(high)}`;
}

/** Why the total's interval says nothing, if it does not. */
function doubtOf(answer: Diff): string | undefined {
  const { low, high } = answer.total.ratio;
  if (answer.compare === "share" || low >= 0.01 || (high !== null && high < 100)) return undefined;
  return answer.warnings.some(({ code }) => code === "aliasing" || code === "biased_sampler")
    ? "The change could be of any size, since the sampler is known to be off on one side."
    : "The change could be of any size: a side has too few samples, or its few instances or " +
        "moments differ too much from each other. A longer range, or one instance a side, narrows it.";
}

export function Totals({ answer, sides }: { answer: Diff; sides: [Side, Side] }) {
  const { total, rows, omitted_rows } = answer;
  const [unit, shares, doubt] = [unitOf(answer), answer.compare === "share", doubtOf(answer)];
  // Rows with a verdict come first, so those that were left out have none unless the last has.
  const more = omitted_rows > 0 && rows.at(-1)?.verdict !== "inconclusive" ? "+" : "";
  const tally = (verdict: string) =>
    whole(rows.filter((row) => row.verdict === verdict).length) + more;
  const side = (label: string, { selection, range }: Side, samples: number, amount: number) => (
    <Stat label={label} value={shares ? plural(samples, "sample") : unit(amount)}>
      <b>{nameOf(selection)}</b>
      <br />
      {span(range, zone())}
    </Stat>
  );
  return (
    <>
      <div class="stats">
        {side("Baseline", sides[0], total.base_samples, total.base)}
        {side("Current", sides[1], total.samples, total.current)}
        {shares ? (
          <Stat label="Overall" value={UNKNOWN}>
            shares add up to 100%, so when one rises the others fall
          </Stat>
        ) : (
          <Stat label="Overall" value={changeOf(total)}>
            <Badge tone={TONES[total.verdict]}>{total.verdict}</Badge>{" "}
            {doubt ? "no bounds" : bounds(total)}
            {answer.smallest_rise !== null &&
              !doubt &&
              `; a rise of ${percent(answer.smallest_rise)} would show`}
          </Stat>
        )}
        <Stat label="Rows that changed" value={`${tally("more")} up, ${tally("fewer")} down`}>
          of {plural(rows.length + omitted_rows, "row")}
        </Stat>
      </div>
      {doubt && <p class="footnote">{doubt}</p>}
    </>
  );
}

/** A row that the baseline never sampled is new only if it could not have been missed. */
function changeOf({ base, ratio, verdict }: DiffRow): string {
  return base ? change(ratio.estimate) : verdict === "more" ? "new" : UNKNOWN;
}

export function Rows({ answer, shown, by }: { answer: Diff; shown: number; by: Grouping }) {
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
      rows={answer.rows.slice(0, shown)}
      columns={[
        { title: titleOf(by.group), kind: "name", cell: (row) => <RowKey by={by} row={row} /> },
        {
          title: "Verdict",
          kind: "text",
          cell: ({ verdict }) => <Badge tone={TONES[verdict]}>{verdict}</Badge>,
        },
        {
          title: "Change",
          cell: (row) => (row.verdict === "inconclusive" ? changeOf(row) : <b>{changeOf(row)}</b>),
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
        {
          title: "Samples",
          spare: true,
          cell: (row) => `${whole(row.base_samples)} → ${whole(row.samples)}`,
        },
      ]}
    />
  );
}
