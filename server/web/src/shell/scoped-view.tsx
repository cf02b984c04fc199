import { useContext } from "preact/hooks";
import { MOST_ROWS, useUnscoped } from "../api/query";
import type { Service } from "../api/types";
import { InHost } from "../charts/host";
import { isBehind } from "../parts/health";
import { focusOn } from "../state/focus";
import { rangeParams, roundStep, type Range } from "../state/range";
import { InScope, listEvents, Refresh, selection, zoomTo, type Scope } from "../state/scope";
import { param, zone } from "../state/url";
import { FollowedFinding } from "../views/findings";
import { DataDue, NoData } from "./notices";
import { currentView } from "./views";

const STEPS = 240;

/** An instance that fell silent this long before a range may still send data for it. */
const LOOK_BACK_MS = 15 * 60_000;

/** The current view, under what is true of all its panels. */
export function ScopedView({ range, services }: { range: Range; services: Service[] }) {
  const { now } = useContext(Refresh);
  const { Body, name, filters = [] } = currentView();
  const listed = useUnscoped("instances", {
    ...selection(),
    ...rangeParams({ ...range, from: range.from - LOOK_BACK_MS }),
    limit: MOST_ROWS,
  });
  const roster = listed.data?.instances ?? [];
  const scope: Scope = {
    range,
    filter: { ...selection(), ...rangeParams(range) },
    focus: focusOn(filters),
    app: param("app"),
    step: roundStep(range, STEPS),
    roster,
    behind: roster.filter((instance) => isBehind(instance, range, now)),
    instances: services.reduce((sum, service) => sum + service.instances, 0),
    services: services.length,
  };
  const code = param("finding");
  return (
    <InScope.Provider value={scope}>
      <InHost.Provider value={{ range, zone: zone(), zoomTo, listEvents }}>
        <div class="preamble" aria-busy={listed.loading}>
          <NoData services={services} isListed={Boolean(listed.data) && !listed.loading} />
          <DataDue />
          {code && <FollowedFinding code={code} />}
        </div>
        <div class={`view ${name}`}>
          <Body />
        </div>
      </InHost.Provider>
    </InScope.Provider>
  );
}
