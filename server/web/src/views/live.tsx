import { all, useQuery, useUnscoped } from "../api/query";
import type { Live } from "../api/types";
import { FlamePanel } from "../flame/panel";
import { dateTime } from "../format/time";
import { bytes, count, plural, signed, UNKNOWN, whole } from "../format/units";
import { PackagesField } from "../parts/field";
import { Tabs } from "../parts/link";
import { Nothing } from "../parts/nothing";
import { Panel } from "../parts/panel";
import { CsvLink, MoreRows, rowLimit } from "../parts/table";
import { Stat } from "../parts/text";
import { setting } from "../state/evidence";
import { useScope } from "../state/scope";
import { choice, zone } from "../state/url";
import { Growth } from "./growth";
import { atMost, changeBounds, HeldRows, KINDS, type HeldKind } from "./held";
import { MethodPanel } from "./method";
import { Suspects } from "./suspects";

const GROUPS = [
  "origin",
  "origin_line",
  "class",
  "site",
  "line",
  "size",
  "thread",
  "instance",
] as const;
const ORDERS = ["bytes", "objects", "growth"] as const;

const TOTAL = { group_by: "service", limit: 1 };
const NONE = "No sampled object was still held.";

/** What is still held: objects on the heap, or native blocks where only those were recorded. */
export function LiveView() {
  // Without the filters, so that narrowing the view never changes its kind.
  const asked = { ...useScope().filter, ...TOTAL };
  const { data, error, loading } = all(
    useUnscoped("live", asked),
    useUnscoped("live", { ...asked, kind: "native" }),
  );
  if (!data && !error) return <div class="skeleton" aria-busy={loading} />;
  const [heap, native] = data ?? [];
  const isNative = native?.observed_ns && !heap?.observed_ns && !heap?.suspects_as_of;
  const kind = choice("kind", isNative ? ["native", "live"] : ["live", "native"]);
  const { as_of, since } = (kind === "native" ? native : heap) ?? {};
  return (
    <>
      <div hidden aria-busy={loading} />
      <Totals kind={kind} />
      {as_of && <Breakdown kind={kind} hasHistory={Boolean(since)} />}
      {kind === "live" && heap?.suspects_as_of && <Suspects />}
    </>
  );
}

function Totals({ kind }: { kind: HeldKind }) {
  const actions = (
    <>
      <PackagesField />
      <Tabs name="kind" label="Memory" options={["live", "native"]} value={kind} />
    </>
  );
  return (
    <Panel
      title="Still held"
      hint={KINDS[kind].meaning}
      query={useQuery("live", { ...TOTAL, kind })}
      actions={actions}
    >
      {(answer) => (
        <div class="stats">
          {answer.as_of ? (
            <Figures answer={answer} asOf={Date.parse(answer.as_of)} kind={kind} />
          ) : (
            // Without a full view the answer holds zeros, which mean unknown.
            <Stat label="Bytes" value="Unknown">
              {answer.observed_ns ? "no full view in this range" : "not measured in this range"}
            </Stat>
          )}
        </div>
      )}
    </Panel>
  );
}

function Figures({ answer, asOf, kind }: { answer: Live; asOf: number; kind: HeldKind }) {
  const { total, since, instances, estimators } = answer;
  const { change, objects } = total;
  const age = Math.max(Math.ceil((useScope().range.to - asOf) / 1000), 1) * 1e9;
  return (
    <>
      <Stat label="Bytes" value={bytes(total.bytes.estimate)}>
        {bytes(total.bytes.low)} to {bytes(total.bytes.high)}
        {instances > 1 && `, the sum of ${plural(instances, "instance")}`}
      </Stat>
      <Stat label={KINDS[kind].things} value={objects ? count(objects.estimate) : UNKNOWN}>
        {objects ? `${count(objects.low)} to ${count(objects.high)}` : "sizes were not recorded"}
      </Stat>
      <Stat label="Change" value={change ? signed(change.estimate, bytes) : UNKNOWN}>
        {change ? changeBounds(change) : "it takes two views"}
        <br />
        {since && `since ${dateTime(Date.parse(since), zone())}`}
      </Stat>
      <Stat label="Age of the view" value={atMost(age)}>
        at the end of the range
        <br />
        {instances > 1 ? "the oldest is from" : "from"} {dateTime(asOf, zone())}
      </Stat>
      <Stat label="Samples" value={whole(total.samples)}>
        {estimators.join(", ").replaceAll("_", " ")}
      </Stat>
    </>
  );
}

function Breakdown({ kind, hasHistory }: { kind: HeldKind; hasHistory: boolean }) {
  const [sort, group] = [setting("sort", ORDERS), choice("group_by", GROUPS)];
  const params = { kind, sort, group_by: group };
  const query = useQuery("live", { ...params, limit: rowLimit("rows", 10) });
  const metric = KINDS[kind][sort === "objects" ? "objects" : "bytes"];
  const actions = (
    <>
      <Tabs name="sort" label="Sort by" options={ORDERS} value={sort} />
      <Tabs name="group_by" label="Group by" options={GROUPS} value={group} />
      <CsvLink route="live" params={params} />
    </>
  );
  return (
    <>
      <MethodPanel metric={metric} />
      {hasHistory && <Growth kind={kind} />}
      <Panel title="What is held" hint={`by ${sort}`} query={query} actions={actions} brief>
        {(answer) =>
          answer.rows.length ? (
            <>
              <HeldRows
                answer={answer}
                kind={kind}
                by={{ group, groups: GROUPS, name: "group_by" }}
              />
              <MoreRows name="rows" shown={answer.rows.length} omitted={answer.omitted_rows} />
            </>
          ) : (
            <Nothing summary={answer}>{NONE}</Nothing>
          )
        }
      </Panel>
      <FlamePanel title="Where it was allocated" metric={metric} empty={NONE} />
    </>
  );
}
