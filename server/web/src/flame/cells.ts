// Chooses what to draw, so that the browser's work does not grow with the tree.
import { plural } from "../format/units";
import { widestFirst, widthOf, type Frame } from "./tree";

/** A frame as d3-flame-graph takes it. */
export interface Cell {
  name: string;
  value: number;
  children: Cell[];
  frame: Frame;
  /** It is a caller of the frame that is zoomed to. */
  fade: boolean;
}

/**
 * One cell in place of a frame's callees that are too thin to draw. Without it, their width would
 * look like the frame's own work.
 */
export interface Rest extends Frame {
  parent: Frame;
}

/** A rest's id is its parent's, a dot, and how many wider callees it leaves out. */
export const isRest = (frame: Frame): frame is Rest => frame.id.includes(".");

/** Frames that stand for what is not known, or not kept. */
export const STAND_INS = ["total", "other", "truncated", "unknown"];

export const isMethod = (frame: Frame): boolean =>
  !isRest(frame) && !STAND_INS.includes(frame.name);

export function findFrame(frames: Frame[], id: string): Frame | undefined {
  const [path, skipped] = id.split(".");
  const frame = frames.find((frame) => frame.id === path);
  const thinner = frame && skipped ? widestFirst(frame.children).slice(Number(skipped)) : [];
  return frame && thinner.length ? restOf(frame, thinner) : frame;
}

/**
 * The callers of `focus`, and the widest frames under it: at most `most`, each at least
 * `leastShare` of its width. The others are gathered into one rest for each parent.
 */
export function visibleCells(focus: Frame, leastShare: number, most: number): Cell {
  const isWide = (frame: Frame) => widthOf(frame) >= widthOf(focus) * leastShare;
  const candidates = [focus];
  for (const frame of candidates) {
    for (const child of frame.children) if (isWide(child)) candidates.push(child);
  }
  // The sort is stable, so a parent stays ahead of a child that is as wide. Some callees of the
  // focus are kept however thin, or zooming to a rest could show only another one like it.
  const kept = new Set([
    ...widestFirst(candidates).slice(0, most),
    ...widestFirst(focus.children).slice(0, 1 / leastShare / 8),
  ]);
  const cell = (frame: Frame, fade = false): Cell => {
    return { name: frame.name, value: widthOf(fade ? focus : frame), children: [], frame, fade };
  };
  let top = cell(focus);
  const pending = [top];
  for (const { frame, children } of pending) {
    children.push(...frame.children.filter((child) => kept.has(child)).map((child) => cell(child)));
    pending.push(...children);
    const thinner = frame.children.filter((child) => !kept.has(child));
    const rest = thinner.length > 0 && restOf(isRest(frame) ? frame.parent : frame, thinner);
    if (rest && isWide(rest)) children.push(cell(rest));
  }
  for (let caller = focus.parent; caller; caller = caller.parent) {
    top = { ...cell(caller, true), children: [top] };
  }
  return top;
}

function restOf(parent: Frame, children: Frame[]): Rest {
  const sum = (side: "value" | "base") => children.reduce((sum, child) => sum + child[side], 0);
  return {
    name: `+ ${plural(children.length, "thinner callee")}`,
    id: `${parent.id}.${parent.children.length - children.length}`,
    parent,
    children,
    value: sum("value"),
    base: sum("base"),
  };
}
