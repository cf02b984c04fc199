import { useQuery } from "../api/query";
import type { Finding } from "../api/types";
import { named, plural } from "../format/units";
import { Nothing } from "../parts/durations";
import { Link } from "../parts/link";
import { Panel } from "../parts/panel";
import { Badge, Facts, Prose } from "../parts/text";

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

function Card({ finding }: { finding: Finding }) {
  const { severity, title, service, instance, instances, evidence, advice, code, link } = finding;
  const target = Object.fromEntries(new URLSearchParams(link.slice(link.indexOf("?"))));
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
        <Link to={{ instance: undefined, ...target }}>
          <Prose text={title} />
        </Link>
      </h3>
      <Facts facts={facts} />
      <p>
        <Prose text={advice} />
      </p>
    </article>
  );
}
