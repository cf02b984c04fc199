import { useContext } from "preact/hooks";
import { useUnscoped } from "../api/query";
import { SelectField, ServiceField, TextField } from "../parts/field";
import { IconButton } from "../parts/icon";
import { servicesOf } from "../parts/row-key";
import type { Range } from "../state/range";
import { INTERVALS, isLive } from "../state/refresh";
import { Refresh } from "../state/scope";
import { choice, go, param } from "../state/url";
import { Chips } from "./chips";
import { RangePicker } from "./range-picker";
import { currentView } from "./views";

export function Toolbar({ range }: { range?: Range }) {
  const { again } = useContext(Refresh);
  const instances = useUnscoped("instances", { service: param("service") }).data?.instances ?? [];
  const interval = choice("refresh", INTERVALS);
  return (
    <header class="toolbar">
      <h1>{currentView().title}</h1>
      <ServiceField
        name="service"
        none="All"
        also={{ instance: undefined, zoom: undefined, finding: undefined }}
      />
      <SelectField
        name="instance"
        label="Instance"
        none="All"
        options={[...new Set(instances.map(({ id }) => id))]}
        describe={(id) => (param("service") ? id : `${servicesOf(instances, id)} · ${id}`)}
      />
      <TextField name="selector" label="Labels" placeholder='region="eu"' />
      <div class="time">
        <RangePicker range={range} />
        <div class="joined">
          <IconButton icon="refresh" label="Refresh" onClick={again} />
          <select
            aria-label="Live refresh"
            title={isLive() ? "Refreshing" : "Refresh runs while the range ends at the present"}
            class={isLive() ? "live" : "muted"}
            value={interval}
            onChange={({ currentTarget }) => go({ refresh: currentTarget.value }, "replaceState")}
          >
            {INTERVALS.toSorted((a, b) => (parseInt(a) || 0) - (parseInt(b) || 0)).map((option) => (
              <option key={option}>{option}</option>
            ))}
          </select>
        </div>
      </div>
      <Chips />
    </header>
  );
}
