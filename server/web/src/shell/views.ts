import { param } from "../state/url";
import { AllocationsView } from "../views/allocations";
import { DiffView } from "../views/diff";
import { GcView } from "../views/gc";
import { InstancesView } from "../views/instances";
import { LocksView } from "../views/locks";
import { MemoryView } from "../views/memory";
import { Overview } from "../views/overview";
import { Timeline } from "../views/timeline";

export const VIEWS = [
  { name: "overview", title: "Overview", Body: Overview },
  { name: "timeline", title: "Timeline", Body: Timeline },
  { name: "allocations", title: "Allocations", Body: AllocationsView },
  { name: "diff", title: "Diff", Body: DiffView },
  { name: "gc", title: "GC", Body: GcView },
  { name: "locks", title: "Locks", Body: LocksView },
  { name: "memory", title: "Memory", Body: MemoryView },
  { name: "instances", title: "Instances", Body: InstancesView },
] as const;

export function currentView() {
  return VIEWS.find(({ name }) => name === param("view")?.toLowerCase()) ?? VIEWS[0];
}
