import flamegraph from "d3-flame-graph";
import { select } from "d3-selection";
import "d3-transition";
import { splitPackage } from "../parts/text";
import { isRest, visibleCells, type Cell } from "./cells";
import type { Frame } from "./tree";

const ROW_PX = 19;
const THINNEST_PX = 3;
const CHARACTER_PX = 6.7;

/** The browser's work follows the number of frames that are drawn. */
const MOST_FRAMES = 1200;

/** The graph under `focus`, as an element that is not yet in the page. Each frame is a `.frame`. */
export function draw(focus: Frame, width: number, fill: (frame: Frame) => string): HTMLElement {
  const holder = document.createElement("div");
  const chart = flamegraph<Cell>()
    .width(width)
    .cellHeight(ROW_PX)
    .inverted(true)
    .setLabelHandler(() => "")
    .setColorMapper(({ data }) => fill(data.frame));
  chart(select(holder).datum(visibleCells(focus, THINNEST_PX / width, MOST_FRAMES)));

  const groups = select(holder).selectAll<SVGGElement, { data: Cell }>(".frame");
  // The library always grows new frames from nothing, and each refresh would replay that.
  groups.selectAll("rect, div").interrupt();
  // Its labels are HTML inside SVG, which is slower to lay out than text.
  groups.selectAll("foreignObject, title").remove();
  groups.each(function ({ data }) {
    const [group, pixels] = [select(this), Number(this.getAttribute("width"))];
    group.classed("rest", isRest(data.frame)).select("rect").attr("width", pixels);
    const { folded, tier } = data.frame;
    group.attr("data-tier", tier ?? null);
    const name = splitPackage(data.name)[1] + (folded ? ` +${folded}` : "");
    const label = fit(name, Math.floor((pixels - 6) / CHARACTER_PX));
    if (label)
      group
        .append("text")
        .attr("x", 4)
        .attr("y", ROW_PX - 6)
        .text(label);
  });
  return holder;
}

function fit(name: string, characters: number): string {
  if (name.length <= characters) return name;
  return characters < 4 ? "" : `${name.slice(0, characters - 1)}…`;
}
