import { select } from "d3-selection";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { useWidth } from "../charts/plot";
import { percent, plural } from "../format/units";
import { Facts } from "../parts/text";
import { hideTooltip, showTooltip } from "../parts/tooltip";
import { findFrame, isMethod, isRest, type Cell } from "./cells";
import { draw } from "./draw";
import { search, widestFirst, widthOf, type Frame, type Matches } from "./tree";

/** How the reader is looking at a graph. The dashboard keeps this in its address. */
export interface Viewing {
  /** The id of the frame that is zoomed to. */
  zoom?: string;
  onZoom: (zoom: string | undefined) => void;
  search?: string;
  fold: boolean;
  /** What to offer about the method that is zoomed to. */
  offer?: (method: string) => ComponentChildren;
}

interface Props {
  viewing: Viewing;
  frames: Frame[];
  fill: (frame: Frame) => string;
  facts: (frame: Frame) => [string, string][];
  /** What to say under the graph. */
  children?: ComponentChildren;
}

/** An icicle graph. d3-flame-graph draws it. */
export function FlameGraph({ viewing, frames, fill, facts, children }: Props) {
  const holder = useRef<HTMLDivElement>(null);
  const width = useWidth(holder);
  const { zoom, onZoom, search: text, offer } = viewing;
  const root = frames[0]!;
  const focus = useMemo(() => (zoom ? findFrame(frames, zoom) : undefined), [frames, zoom]) ?? root;
  const matches = useMemo(() => (text ? search(frames, text) : undefined), [frames, text]);

  useLayoutEffect(() => {
    if (width > 0) holder.current?.replaceChildren(draw(focus, width, fill));
  }, [focus, width, fill]);

  useLayoutEffect(() => {
    select(holder.current)
      .selectAll<SVGGElement, { data: Cell }>(".frame")
      .attr("data-search", ({ data }) => (matches ? standing(data, matches) : null));
  }, [focus, width, fill, matches]);

  const zoomTo = (frame: Frame | undefined) => {
    if (frame && frame !== focus) onZoom(frame === root ? undefined : frame.id);
  };
  const hover = (event: MouseEvent) => {
    const frame = frameUnder(event);
    if (!frame) return hideTooltip();
    showTooltip(
      event.clientX,
      event.clientY,
      <>
        <h3>{frame.name}</h3>
        <Facts facts={facts(frame)} />
        {frame.folded && <p>Up to {plural(frame.folded, "more frame")} are folded into it.</p>}
      </>,
    );
  };
  const click = (event: MouseEvent) => {
    // The library's own zoom knows only the frames that it was given.
    event.stopPropagation();
    zoomTo(frameUnder(event));
  };
  const press = (event: KeyboardEvent) => {
    const target = event.key === "Escape" ? root : neighbour(focus, event.key);
    if (target) event.preventDefault();
    zoomTo(target);
  };
  return (
    <>
      <p class="flame-status" role="status">
        {focus !== root && (
          <span>
            <button onClick={() => onZoom(undefined)}>Reset zoom</button> · <b>{focus.name}</b>,{" "}
            {percent(widthOf(focus) / widthOf(root))} of the total
            {isMethod(focus) && offer?.(focus.name)}
          </span>
        )}
        {matches && (
          <span>
            {plural(matches.frames.size, "frame matches", "frames match")}, with{" "}
            {percent(matches.share)} of the total
          </span>
        )}
        {focus === root && !matches && (
          <span>
            {plural(frames.length, "frame")}. Click one to zoom; thin ones appear as you do.
          </span>
        )}
      </p>
      <div
        class="flame"
        ref={holder}
        tabIndex={0}
        role="application"
        aria-label="Flame graph. The arrow keys move the zoom, and Escape resets it."
        onClickCapture={click}
        onMouseMove={hover}
        onMouseLeave={hideTooltip}
        onKeyDown={press}
      />
      {children}
    </>
  );
}

function frameUnder({ target }: MouseEvent): Frame | undefined {
  const group = (target as Element).closest(".frame");
  return group ? select<Element, { data: Cell }>(group).datum().data.frame : undefined;
}

/** Callers stay lit, to lead the way to matches that are too thin to draw. */
function standing({ frame }: Cell, matches: Matches): string {
  const leads = (child: Frame) => matches.frames.has(child) || matches.callers.has(child);
  if (isRest(frame)) return frame.children.some(leads) ? "caller" : "miss";
  return matches.frames.has(frame) ? "match" : matches.callers.has(frame) ? "caller" : "miss";
}

function neighbour(frame: Frame, key: string): Frame | undefined {
  const siblings = frame.parent?.children ?? [];
  if (key === "ArrowUp") return frame.parent;
  if (key === "ArrowDown") return widestFirst(frame.children)[0];
  if (key === "ArrowLeft") return siblings[siblings.indexOf(frame) - 1];
  return key === "ArrowRight" ? siblings[siblings.indexOf(frame) + 1] : undefined;
}
