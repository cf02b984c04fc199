// What a view is narrowed to. Each filter is a parameter of the address and of the API alike.
import { CODE_FILTERS, param, type Changes } from "./url";

export const FILTERS = [...CODE_FILTERS, "holder", "cause", "event"] as const;

export type FilterName = (typeof FILTERS)[number];
export type Focus = Partial<Record<FilterName, string>>;

/** Those of a view's filters that the address sets. */
export function focusOn(names: readonly FilterName[]): Focus {
  return Object.fromEntries(names.filter(param).map((name) => [name, param(name)]));
}

const ALIASES: Record<string, FilterName> = { origin_line: "origin", line: "site", name: "event" };

/** The filter that takes the keys of a grouping. */
export const filterOf = (group: string): FilterName | undefined =>
  ALIASES[group] ?? FILTERS.find((name) => name === group);

/**
 * Sets or clears filters. The zoom is dropped too, since the new flame graph may not have that
 * frame.
 */
export const refocus = (focus: Focus): Changes => ({ ...focus, zoom: undefined });

/**
 * The grouping to switch to after narrowing to a row: one that no filter has fixed yet. The same
 * grouping would show only that row.
 */
export function nextGroup(groups: readonly string[], group: string, focus: Focus): string {
  const isOpen = (other: string) => {
    const filter = filterOf(other);
    return filter && filter !== filterOf(group) && !focus[filter];
  };
  return groups.find(isOpen) ?? group;
}

/** The one method that the filters are about, without its line. */
export const methodOf = ({ frame, origin, site }: Focus): string | undefined =>
  (frame ?? origin ?? site)?.replace(/:\d+$/, "");
