import type { JSX } from "preact";
import type { FilterName } from "../state/focus";
import type { IconName } from "../parts/icon";
import { CODE_FILTERS, param } from "../state/url";
import { AllocationsView } from "../views/allocations";
import { DiffView } from "../views/diff";
import { GcView } from "../views/gc";
import { InstancesView } from "../views/instances";
import { LocksView } from "../views/locks";
import { MemoryView } from "../views/memory";
import { Overview } from "../views/overview";
import { Timeline } from "../views/timeline";

interface View {
  name: IconName;
  title: string;
  Body: () => JSX.Element;
  /** What it can be narrowed by. */
  filters?: readonly FilterName[];
}

export const VIEWS: [View, ...View[]] = [
  { name: "overview", title: "Overview", Body: Overview },
  { name: "timeline", title: "Timeline", Body: Timeline },
  { name: "allocations", title: "Allocations", Body: AllocationsView, filters: CODE_FILTERS },
  { name: "diff", title: "Diff", Body: DiffView, filters: CODE_FILTERS },
  { name: "gc", title: "GC", Body: GcView, filters: ["cause", "event", "thread", "origin"] },
  { name: "locks", title: "Locks", Body: LocksView, filters: [...CODE_FILTERS, "holder"] },
  { name: "memory", title: "Memory", Body: MemoryView },
  { name: "instances", title: "Instances", Body: InstancesView },
];

export function currentView(): View {
  return VIEWS.find(({ name }) => name === param("view")?.toLowerCase()) ?? VIEWS[0];
}
