// Call trees as flat lists. Nothing here recurses, since stacks can be thousands deep.
import type { FlameNode } from "../api/types";

/** A function on one call path. In a list of frames, a parent comes before its children. */
export interface Frame {
  name: string;
  /** A hash of the path, which names the frame in a link and across refreshes. */
  id: string;
  tier?: FlameNode["tier"];
  /** How many frames deep the run of library code is that was folded into it. */
  folded?: number;
  parent?: Frame;
  children: Frame[];
  /** Its value in the selection, and in the baseline of a diff. */
  value: number;
  base: number;
}

/** Both sides count, so that code which has gone is as visible as code which is new. */
export const widthOf = (frame: Frame): number => frame.value + frame.base;

export const widestFirst = (frames: Frame[]): Frame[] =>
  frames.toSorted((a, b) => widthOf(b) - widthOf(a));

export type Side = [side: "value" | "base", nodes: FlameNode[], scale: number];

/**
 * Merges the selection's nodes and a baseline's into one tree, scaling each side. With `fold`, a
 * run of frames that are not the application's becomes the first of them.
 */
export function buildFrames(sides: Side[], fold = false): Frame[] {
  const frames: Frame[] = [];
  const byName = new Map<Frame | undefined, Map<string, Frame>>();
  for (const [side, nodes, scale] of sides) {
    const path: Frame[] = [];
    for (const { name, depth, total, tier } of nodes) {
      const parent = path[depth - 1];
      if (fold && parent?.parent && parent.tier !== "application" && tier !== "application") {
        parent.folded = Math.max(parent.folded ?? 0, depth - path.indexOf(parent));
        path[depth] = parent;
        continue;
      }
      const siblings = byName.get(parent) ?? new Map<string, Frame>();
      let frame = siblings.get(name);
      if (!frame) {
        frame = {
          name,
          id: hash(`${parent?.id} ${name}`).toString(36),
          tier,
          parent,
          children: [],
          value: 0,
          base: 0,
        };
        byName.set(parent, siblings.set(name, frame));
        parent?.children.push(frame);
        frames.push(frame);
      }
      frame[side] += total * scale;
      path[depth] = frame;
    }
  }
  return frames;
}

export interface Matches {
  frames: Set<Frame>;
  /** The frames that call a match, however indirectly. */
  callers: Set<Frame>;
  /** The share of the whole under a match. Recursion counts once. */
  share: number;
}

/** Finds frames whose names hold the text, in any case. `|` separates alternatives. */
export function search(frames: Frame[], text: string): Matches {
  const terms = text
    .toLowerCase()
    .split("|")
    .map((term) => term.trim())
    .filter(Boolean);
  const matches: Matches = { frames: new Set(), callers: new Set(), share: 0 };
  const covered = new Set<Frame | undefined>();
  for (const frame of frames.slice(1)) {
    const name = frame.name.toLowerCase();
    const [found, inside] = [terms.some((term) => name.includes(term)), covered.has(frame.parent)];
    if (found || inside) covered.add(frame);
    if (!found) continue;
    matches.frames.add(frame);
    if (!inside) matches.share += widthOf(frame) / widthOf(frames[0]!);
    for (let up = frame.parent; up && !matches.callers.has(up); up = up.parent)
      matches.callers.add(up);
  }
  return matches;
}

/** FNV-1a. */
export function hash(text: string): number {
  let state = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) state = Math.imul(state ^ text.charCodeAt(i), 0x01000193);
  return state >>> 0;
}
