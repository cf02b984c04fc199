import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Instance } from "../api/types";
import type { Focus } from "./focus";
import { rangeParams, type Range } from "./range";
import { go, param } from "./url";

export type Selection = { service?: string; instance?: string; selector?: string };

/** What every panel of a view is about. */
export interface Scope {
  range: Range;
  /** The selection and the range, as API parameters. */
  filter: Selection & { from: string; to: string };
  focus: Focus;
  /** The application's packages, if the reader has named them. */
  app?: string;
  step: string;
  /** The selection's instances in and just before the range. They come after the first render. */
  roster: Instance[];
  /** Those of them that have yet to send part of the range. */
  behind: Instance[];
  /** How many instances match the selection, at any time. */
  instances: number;
  /** How many services they are in. */
  services: number;
}

export const InScope = createContext<Scope | undefined>(undefined);

/** Every query is asked again in each round. A `live` round is one that the timer began. */
export const Refresh = createContext({ round: 0, now: 0, live: false, again: () => {} });

export function useScope(): Scope {
  const scope = useContext(InScope);
  if (!scope) throw new Error("a panel was rendered outside a view");
  return scope;
}

export function selection(): Selection {
  return { service: param("service"), instance: param("instance"), selector: param("selector") };
}

export function zoomTo(range: Range): void {
  go({ ...rangeParams(range), events_from: undefined, events_to: undefined });
}

/** Opens the timeline's list on one step's events of these kinds, or of any. */
export function listEvents(step: Range, kinds: string[] = []): void {
  const { from, to } = rangeParams(step);
  go({
    ...(param("view") !== "timeline" && { view: "timeline" }),
    events_from: from,
    events_to: to,
    kind: kinds.join(),
    min_duration: undefined,
  });
}
