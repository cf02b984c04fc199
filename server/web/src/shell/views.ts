import type { JSX } from "preact";
import type { FilterName } from "../state/focus";
import type { IconName } from "../parts/icon";
import { CODE_FILTERS, param } from "../state/url";
import { AllocationsView } from "../views/allocations";
import { CpuView } from "../views/cpu";
import { DiffView } from "../views/diff";
import { GcView } from "../views/gc";
import { InstancesView } from "../views/instances";
import { LiveView } from "../views/live";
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
  { name: "live", title: "Live", Body: LiveView, filters: CODE_FILTERS },
  { name: "cpu", title: "CPU", Body: CpuView, filters: ["thread", "origin", "site", "frame"] },
  { name: "instances", title: "Instances", Body: InstancesView },
];

/** The key that opens the view at this index, along the keyboard's row of digits. */
export const keyOf = (index: number): string => String((index + 1) % 10);

export function currentView(): View {
  return VIEWS.find(({ name }) => name === param("view")?.toLowerCase()) ?? VIEWS[0];
}
