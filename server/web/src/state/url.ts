// The query string is the page's only state, so that any view can be shared as a link.
import { useLayoutEffect, useState } from "preact/hooks";
import type { Zone } from "../format/time";

/** New values for parameters. Undefined or empty removes one. */
export type Changes = Record<string, string | undefined>;

const FILTER = ["service", "instance", "selector", "from", "to"];

/** What carries over from one view to the next. */
const SHARED = [...FILTER, "app", "tz", "theme", "refresh"];

/** These views are about the same records, so what one is narrowed to holds in the other. */
const OF_ALLOCATIONS = ["allocations", "diff"];

/** The API's filters on what the code did, which rows of allocations and of waits can set. */
export const CODE_FILTERS = ["class", "thread", "origin", "site", "frame"] as const;

export function param(name: string): string | undefined {
  return new URLSearchParams(location.search).get(name)?.trim() || undefined;
}

export const isOn = (name: string): boolean => param(name) === "true";

/** The parameter if it is one of `options`, and otherwise the first of them. */
export function choice<T extends string>(name: string, options: readonly [T, ...T[]]): T {
  return options.find((option) => option === param(name)?.toLowerCase()) ?? options[0];
}

/** This page's address with changes. Naming a view drops the settings of the one before. */
export function href(changes: Changes): string {
  const isAlike = [param("view"), changes.view].every((view) => OF_ALLOCATIONS.includes(view!));
  const shared = [...SHARED, ...(isAlike ? CODE_FILTERS : [])];
  const kept = [...new URLSearchParams(location.search)]
    .filter(([name]) => !("view" in changes) || shared.includes(name))
    // A cursor is a place in one list, and would hide the start of another.
    .filter(([name]) => name !== "cursor" || !FILTER.some((name) => name in changes));
  const merged = Object.entries({ view: undefined, ...Object.fromEntries(kept), ...changes });
  const query = new URLSearchParams(
    merged.flatMap(([name, value]) => (value ? [[name, value]] : [])),
  );
  return `?${query.toString().replaceAll("%3A", ":")}`;
}

export function go(changes: Changes, how: "pushState" | "replaceState" = "pushState"): void {
  history[how](null, "", href(changes));
  dispatchEvent(new PopStateEvent("popstate"));
  if ("view" in changes) scrollTo(0, 0);
}

/** Renders again whenever the address changes. */
export function useAddress(): string {
  const [address, setAddress] = useState(location.search);
  useLayoutEffect(() => {
    const update = () => setAddress(location.search);
    addEventListener("popstate", update);
    return () => removeEventListener("popstate", update);
  }, []);
  return address;
}

export const zone = (): Zone => choice("tz", ["local", "utc"]);
