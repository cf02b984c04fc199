import { select } from "d3-selection";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { useWidth } from "../charts/plot";
import { percent, plural } from "../format/units";
import { Link } from "../parts/link";
import { Facts } from "../parts/text";
import { hideTooltip, showTooltip } from "../parts/tooltip";
import { go, param } from "../state/url";
import { findFrame, isRest, type Cell } from "./cells";
import { draw } from "./draw";
import { search, widestFirst, widthOf, type Frame, type Matches } from "./tree";

interface Props {
  frames: Frame[];
  fill: (frame: Frame) => string;
  facts: (frame: Frame) => [string, string][];
  /** What to say under the graph. */
  children?: ComponentChildren;
}

/** An icicle graph. d3-flame-graph draws it; the zoom and the search live in the address. */
export function FlameGraph({ frames, fill, facts, children }: Props) {
  const holder = useRef<HTMLDivElement>(null);
  const width = useWidth(holder);
  const [zoom, text] = [param("zoom"), param("search")];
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
    if (frame && frame !== focus) go({ zoom: frame === root ? undefined : frame.id });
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
            <Link to={{ zoom: undefined }}>Reset zoom</Link> · <b>{focus.name}</b>,{" "}
            {percent(widthOf(focus) / widthOf(root))} of the total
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

export function FlameSearch() {
  return (
    <input
      type="search"
      aria-label="Search frames"
      placeholder="Search frames  /"
      // Not trimmed, or a space could not be typed.
      value={new URLSearchParams(location.search).get("search") ?? ""}
      onInput={({ currentTarget }) => go({ search: currentTarget.value }, "replaceState")}
    />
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
