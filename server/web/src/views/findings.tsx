import { useEffect } from "preact/hooks";
import { useQuery, useUnscoped } from "../api/query";
import type { Finding } from "../api/types";
import { named, plural } from "../format/units";
import { EventList } from "../parts/events";
import { Link } from "../parts/link";
import { Nothing } from "../parts/nothing";
import { Panel } from "../parts/panel";
import { Badge, CodeName, Empty, Facts, Prose } from "../parts/text";
import { evidenceOf } from "../state/evidence";
import { useScope } from "../state/scope";
import { go, param, type Changes } from "../state/url";

export function Findings() {
  return (
    <Panel title="Findings" hint="worst first" query={useQuery("findings")}>
      {({ findings, observed_ns, warnings }) =>
        findings.length === 0 ? (
          <Nothing summary={{ observed_ns }}>
            {warnings.length
              ? "No rule found anything, but not everything was recorded."
              : "No rule found anything in this range."}
          </Nothing>
        ) : (
          <div class="findings">
            {findings.map((finding, i) => (
              <Card key={i} finding={finding} />
            ))}
          </div>
        )
      }
    </Panel>
  );
}

/** The finding whose link led to this view. The panels that show its evidence come next. */
export function FollowedFinding({ code }: { code: string }) {
  const { events } = evidenceOf(code);
  const query = useQuery("findings");
  const finding = query.data?.findings.find((finding) => finding.code === code);
  // A hotspot of bytes can be nowhere near the top by objects.
  const isOfBytes =
    code === "allocation_hotspot" && "bytes_per_second" in (finding?.evidence ?? {});
  useEffect(() => {
    if (isOfBytes && !param("metric")) go({ metric: "bytes" }, "replaceState");
  }, [isOfBytes]);
  const dismiss = (
    <Link class="button quiet" to={{ finding: undefined }}>
      Dismiss
    </Link>
  );
  return (
    <div class="view">
      <Panel title="Finding" class={events && "half"} query={query} actions={dismiss} brief>
        {() =>
          finding ? (
            <Card finding={finding} followed />
          ) : (
            <Empty>It does not hold for this selection and range.</Empty>
          )
        }
      </Panel>
      {events && <LongestEvents kind={events} />}
    </div>
  );
}

function LongestEvents({ kind }: { kind: string }) {
  // The view's filters are left out, since they are meant for other kinds of event.
  const query = useUnscoped("events", { ...useScope().filter, kind, sort: "duration", limit: 5 });
  return (
    <Panel title="Its events" hint="longest first" class="half" query={query} brief>
      {({ events }) =>
        events.length ? (
          <EventList events={events} />
        ) : (
          <Empty>No single event is stored for it.</Empty>
        )
      }
    </Panel>
  );
}

/** The view that has the records of a finding's origin. A deadlock's stacks are in the finding's own. */
function viewOfOrigin({ code, advice }: Finding, own?: string): Changes | undefined {
  if (code === "deadlock") return undefined;
  if (own === "locks" || own === "allocations" || own === "live") return { view: own };
  // Any other finding blames the code that allocates, unless code asked for the collections.
  return code === "explicit_gc" || advice.includes("System.gc")
    ? { view: "gc", finding: undefined }
    : { view: "allocations", metric: "bytes", finding: undefined };
}

function Card({ finding, followed }: { finding: Finding; followed?: boolean }) {
  const { severity, title, service, instance, instances, evidence, advice, code, link } = finding;
  const { origin, holder } = finding;
  const linked = Object.fromEntries(new URLSearchParams(link.slice(link.indexOf("?"))));
  const target = { instance: undefined, ...linked };
  const tracing = viewOfOrigin(finding, linked.view);
  const facts = Object.entries(evidence).map(([name, value]): [string, string] => {
    const { label, unit } = named(name);
    return [label, unit(value)];
  });
  return (
    <article class={`finding ${severity}`} aria-label={`${code} in ${service}`}>
      <header>
        <Badge tone={severity}>{severity}</Badge>
        <b>{service}</b>
        <span class="muted">
          {instance}
          {instances > 1 && (instance ? ", the worst of " : "") + plural(instances, "instance")}
        </span>
      </header>
      <h3>
        {followed ? (
          <Prose text={title} />
        ) : (
          <Link to={target}>
            <Prose text={title} />
          </Link>
        )}
      </h3>
      {origin && (
        <div class="blamed">
          <span class="muted">Origin</span>
          {tracing ? (
            <Link to={{ ...target, ...tracing, origin }}>
              <CodeName name={origin} />
            </Link>
          ) : (
            <CodeName name={origin} />
          )}
        </div>
      )}
      {holder && (
        <div class="blamed">
          <span class="muted">Holder</span>
          <CodeName name={holder} />
        </div>
      )}
      <Facts facts={facts} />
      <p>
        <Prose text={advice} />
      </p>
    </article>
  );
}
