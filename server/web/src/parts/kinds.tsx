/** Each kind of event has one name and one colour, in every view. */
const KINDS: Record<string, [label: string, colour: string]> = {
  pause: ["GC pause", "red"],
  safepoint: ["Safepoint", "purple"],
  cycle: ["GC cycle", "blue"],
  phase: ["GC phase", "blue"],
  stall: ["Allocation stall", "orange"],
  monitor: ["Lock wait", "teal"],
  park: ["Lock wait (park)", "teal"],
  pool: ["Pool wait", "teal"],
  hold: ["Lock held", "grey"],
  cancellation: ["Reservation cancelled", "pink"],
  pinned: ["Virtual thread pinned", "teal"],
  deadlock: ["Deadlock", "red"],
  exhaustion: ["Out of memory", "red"],
  unresponsive: ["JVM not answering", "orange"],
  trim: ["Trim", "green"],
  attach: ["Agent attached", "grey"],
  loss: ["Data lost", "yellow"],
};

export function describeKind(kind: string): { label: string; colour: string } {
  const [label, colour] = KINDS[kind] ?? [kind, "grey"];
  return { label, colour };
}

export const WAIT_KINDS = ["monitor", "park", "pool"];

export function Swatch({ colour }: { colour: string }) {
  return <i class="swatch" style={{ background: `var(--${colour})` }} />;
}
