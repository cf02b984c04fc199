// Who calls a method and what it calls, added up over all its frames.
import type { FlameNode } from "../api/types";

export interface Call {
  /** A caller, with the line that calls, or a callee. Absent for the method's own work, and for no caller. */
  name?: string;
  /** For a callee or the method's own work: the method's line. */
  line?: string;
  value: number;
}

export interface Neighbours {
  /** All that passes through the method. */
  total: number;
  callers: Call[];
  callees: Call[];
}

export function splitLine(name: string): [method: string, line?: string] {
  const [, method = name, line] = /^(.*):(\d+)$/.exec(name) ?? [];
  return [method, line];
}

/** `nodes` are named `method:line`. Under recursion, a stack counts once in each row that it is in. */
export function neighboursOf(nodes: FlameNode[], method: string): Neighbours {
  const [whole, callers, callees] = [new Tally(), new Tally(), new Tally()];
  const path: [method: string, line?: string][] = [];
  const names: string[] = [];
  for (const { name, depth, total, self } of nodes) {
    for (const tally of [whole, callers, callees]) tally.climbTo(depth);
    const [own, line] = (path[depth] = splitLine((names[depth] = name)));
    const [caller, callerLine] = path[depth - 1] ?? [];
    if (depth > 1 && caller === method)
      callees.add(depth, { name: own, line: callerLine, value: total });
    if (depth === 0 || own !== method) continue;
    whole.add(depth, { value: total });
    callers.add(depth, { name: depth > 1 ? names[depth - 1] : undefined, value: total });
    // A frame's own work has no callees that could count it twice. The infinite depth keeps it from
    // suppressing later additions to its row.
    if (self > 0) callees.add(Infinity, { line, value: self });
  }
  return {
    total: whole.calls()[0]?.value ?? 0,
    callers: callers.calls(),
    callees: callees.calls(),
  };
}

/**
 * Adds up calls along a depth-first walk. A call below another of the same row is skipped, or
 * recursion would count it twice.
 */
class Tally {
  #rows = new Map<string, Call>();
  /** The rows that the present path has been counted in, with the depth at which it was. */
  #open = new Map<string, number>();

  climbTo(depth: number): void {
    for (const [key, since] of this.#open) if (since >= depth) this.#open.delete(key);
  }

  add(depth: number, call: Call): void {
    const key = JSON.stringify([call.name, call.line]);
    if (this.#open.has(key)) return;
    this.#open.set(key, depth);
    this.#rows.set(key, { ...call, value: call.value + (this.#rows.get(key)?.value ?? 0) });
  }

  calls(): Call[] {
    return [...this.#rows.values()].sort((a, b) => b.value - a.value);
  }
}
