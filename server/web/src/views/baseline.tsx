import { useState } from "preact/hooks";
import { useUnscoped } from "../api/query";
import type { Instance } from "../api/types";
import { dateTime } from "../format/time";
import { ServiceField, TextField } from "../parts/field";
import { Link } from "../parts/link";
import { Answered } from "../parts/panel";
import { boundParam, boundText } from "../state/typed-range";
import { halves, storedRange, rangeParams, withRangeBefore } from "../state/range";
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
  const everyInstance = useUnscoped("instances", { limit: 500 });
  const time = {
    class: "time",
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
        <ServiceField
          name="base_service"
          none="The same"
          also={{ instance: undefined, base_instance: undefined }}
        />
        {param("base_instance") && (
          <TextField name="base_instance" label="Instance" placeholder="The same" />
        )}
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
      <Answered query={everyInstance}>
        {({ instances }) => instances.length > 1 && <Pair instances={instances} />}
      </Answered>
    </section>
  );
}

/** Any two recordings or processes, each over the whole of its own time. */
function Pair({ instances }: { instances: Instance[] }) {
  const keyOf = ({ service, id }: Instance) => JSON.stringify([service, id]);
  const [keys, setKeys] = useState<(string | undefined)[]>([]);
  // Until the reader chooses, these are the latest that fit the two sides in the address.
  const pick = (key: string | undefined, side: Selection | undefined, among: Instance[]) =>
    instances.find((instance) => keyOf(instance) === key) ??
    among.find(({ service, id }) => service === side?.service && id === (side.instance ?? id)) ??
    among[0]!;
  const after = pick(keys[1], selection(), instances);
  const before = pick(
    keys[0],
    baseSelection() ?? selection(),
    instances.filter((instance) => instance !== after),
  );
  const menu = (label: string, chosen: Instance, choose: (key: string) => void) => (
    <label class="field choice">
      <span>{label}</span>
      <select value={keyOf(chosen)} onChange={({ currentTarget }) => choose(currentTarget.value)}>
        {instances.map((instance) => (
          <option key={keyOf(instance)} value={keyOf(instance)}>
            {instance.service} · {dateTime(Date.parse(instance.first_seen), zone())} · {instance.id}
          </option>
        ))}
      </select>
    </label>
  );
  const base = rangeParams(storedRange([before])!);
  const compared = {
    ...CLEARED,
    ...{
      base_service: before.service,
      base_instance: before.id,
      base_from: base.from,
      base_to: base.to,
    },
    ...{ service: after.service, instance: after.id, selector: undefined },
    ...rangeParams(storedRange([after])!),
  };
  return (
    <div class="fields">
      {menu("Before", before, (key) => setKeys([key, keyOf(after)]))}
      {menu("After", after, (key) => setKeys([keyOf(before), key]))}
      <Link class="button" to={compared}>
        Compare these two
      </Link>
    </div>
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
