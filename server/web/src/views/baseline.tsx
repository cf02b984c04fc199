import { useUnscoped } from "../api/query";
import type { Instance } from "../api/types";
import { ServiceField, TextField } from "../parts/field";
import { Link } from "../parts/link";
import { Answered } from "../parts/panel";
import { boundParam, boundText, halves, rangeParams, withRangeBefore } from "../state/range";
import { selection, useScope, type Selection } from "../state/scope";
import { param, zone, type Changes } from "../state/url";

const PARAMS = ["base_service", "base_instance", "base_selector", "base_from", "base_to"];
const CLEARED: Changes = Object.fromEntries(PARAMS.map((name) => [name, undefined]));

/** Undefined until a baseline is chosen. What it leaves unsaid is as in the current selection. */
export function baseSelection(): Selection | undefined {
  if (!PARAMS.some(param)) return undefined;
  const { service, instance, selector } = selection();
  return {
    service: param("base_service") ?? service,
    instance: param("base_instance") ?? instance,
    selector: param("base_selector") ?? selector,
  };
}

/** Chooses what the selection in the toolbar is compared with. */
export function Baseline() {
  const { range, filter } = useScope();
  const instances = useUnscoped("instances", { service: filter.service, limit: 500 });
  const time = {
    write: (value: string) => boundText(value, zone()),
    read: (typed: string) => boundParam(typed, zone(), range.to),
  };
  const against = (baseline: typeof range, current: typeof range): Changes => {
    const { from, to } = rangeParams(baseline);
    return { ...CLEARED, base_from: from, base_to: to, ...rangeParams(current) };
  };
  const suggestions = (instances: Instance[]): [string, Changes][] => [
    ...labelPairs(instances),
    ["First half → second half", against(...halves(range))],
    ["The range before → this one", against(...withRangeBefore(range))],
  ];
  return (
    <section class="panel baseline" aria-label="Baseline">
      <header>
        <h2>Baseline</h2>
        <span class="hint">
          what to compare the selection above with; an empty field is the same as there
        </span>
      </header>
      <div class="fields">
        <ServiceField name="base_service" none="The same" also={{ instance: undefined }} />
        <TextField name="base_selector" label="Labels" placeholder='version="1.4"' />
        <TextField name="base_from" label="From" placeholder="now-2h" {...time} />
        <TextField name="base_to" label="To" placeholder="now-1h" {...time} />
        <TextField name="warm_up" label="Skip warm-up" placeholder="30s" />
      </div>
      <Answered query={instances}>
        {({ instances }) => (
          <div class="fields">
            <span class="muted">Or compare</span>
            {suggestions(instances).map(([label, changes]) => (
              <Link key={label} class="button" to={changes}>
                {label}
              </Link>
            ))}
          </div>
        )}
      </Answered>
    </section>
  );
}

/** For each label that sets a service's instances apart, its two latest values. Versions come first. */
function labelPairs(instances: Instance[]): [string, Changes][] {
  const values = new Map<string, { service: string; name: string; seen: Set<string> }>();
  for (const { service, labels } of instances) {
    for (const [name, value] of Object.entries(labels)) {
      const key = JSON.stringify([service, name]);
      values.set(key, {
        service,
        name,
        seen: (values.get(key)?.seen ?? new Set<string>()).add(value),
      });
    }
  }
  const isVersion = ({ name }: { name: string }) =>
    Number(/version|release|build|commit/.test(name));
  return [...values.values()]
    .filter(({ seen }) => seen.size > 1)
    .sort((a, b) => isVersion(b) - isVersion(a))
    .slice(0, 4)
    .map(({ service, name, seen }) => {
      const [older, newer] = [...seen]
        .slice(0, 2)
        .sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
      const [base_selector, selector] = [older, newer].map(
        (value) => `${name}=${JSON.stringify(value)}`,
      );
      return [
        `${service}: ${name} ${older} → ${newer}`,
        { ...CLEARED, service, instance: undefined, base_selector, selector },
      ];
    });
}
