import type { ComponentChildren, RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { hideTooltip, showTooltip } from "../parts/tooltip";
import { colour } from "./colour";

interface Props {
  label: string;
  height: number;
  options: Omit<uPlot.Options, "width" | "height">;
  data: uPlot.AlignedData;
  /** The tooltip for a position, in the values of the axes. */
  explain: (x: number, y: number) => ComponentChildren;
  onPick?: (x: number, y: number) => void;
  /** The positions that the arrow keys visit. */
  stops?: number[];
}

/** A uPlot chart that fills its width. It is built anew at each render, which takes milliseconds. */
export function Plot({ label, height, options, data, explain, onPick, stops = [] }: Props) {
  const holder = useRef<HTMLDivElement>(null);
  const width = useWidth(holder);
  const stop = useRef(-1);
  /** Where the reader points. It outlasts the chart, so that a refresh keeps the tooltip. */
  const pointed = useRef<{ left: number; top: number }>();
  const leave = () => {
    if (pointed.current) hideTooltip();
    pointed.current = undefined;
  };
  useLayoutEffect(() => leave, []);
  useLayoutEffect(() => {
    const element = holder.current;
    if (!element || width === 0) return;
    const plot = new uPlot({ legend: { show: false }, ...options, width, height }, data, element);
    const values = (left: number, top: number) =>
      [plot.posToVal(left, "x"), plot.posToVal(top, "y")] as const;
    const explainAt = (left: number, top: number) => {
      pointed.current = { left, top };
      const [box, content] = [plot.over.getBoundingClientRect(), explain(...values(left, top))];
      if (content) showTooltip(box.left + left, box.top + top, content);
      else hideTooltip();
    };
    // The cursor can be restored only after uPlot's layout, which runs in an earlier microtask.
    queueMicrotask(() => {
      if (!pointed.current || !plot.root.isConnected) return;
      plot.setCursor(pointed.current);
      explainAt(pointed.current.left, pointed.current.top);
    });
    let pressedAt = 0;
    plot.over.onmousemove = ({ offsetX, offsetY }) => explainAt(offsetX, offsetY);
    plot.over.onmouseleave = element.onmouseleave = element.onblur = leave;
    plot.over.onmousedown = ({ clientX }) => (pressedAt = clientX);
    plot.over.onclick = ({ clientX, offsetX, offsetY }) => {
      if (Math.abs(clientX - pressedAt) < DRAG_PX) onPick?.(...values(offsetX, offsetY));
    };
    element.onkeydown = (event) => {
      const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0;
      if (!move && event.key !== "Enter") return;
      event.preventDefault();
      const next = stop.current + move * (event.shiftKey ? 10 : 1);
      stop.current = Math.max(Math.min(next, stops.length - 1), 0);
      const x = stops[stop.current];
      if (x === undefined) return;
      const cursor = { left: plot.valToPos(x, "x"), top: plot.over.clientHeight / 2 };
      plot.setCursor(cursor);
      explainAt(cursor.left, cursor.top);
      if (!move) onPick?.(...values(cursor.left, cursor.top));
    };
    return () => plot.destroy();
  });
  const focus = stops.length ? 0 : undefined;
  return (
    <div
      class="plot"
      ref={holder}
      style={{ height }}
      role="img"
      aria-label={label}
      tabIndex={focus}
    />
  );
}

/** A shorter drag is a click. */
export const DRAG_PX = 4;

export function useWidth(holder: RefObject<HTMLElement>): number {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const element = holder.current;
    if (!element) return;
    const measure = () => setWidth(element.clientWidth);
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    measure();
    return () => observer.disconnect();
  }, [holder]);
  return width;
}

export function axis(own: uPlot.Axis): uPlot.Axis {
  return {
    stroke: colour("muted"),
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    grid: { stroke: colour("grid"), width: 1 },
    ticks: { show: false },
    gap: 6,
    ...own,
  };
}

/** A hook that draws on the chart's canvas, clipped to the plotting area. */
export function painter(paint: (plot: uPlot, context: CanvasRenderingContext2D) => void) {
  return (plot: uPlot): void => {
    const { ctx: context, bbox } = plot;
    context.save();
    context.beginPath();
    context.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    context.clip();
    paint(plot, context);
    context.restore();
  };
}

/** The left edge and width on the canvas of a stretch of the x axis. It never vanishes. */
export function across(plot: uPlot, from: number, to: number): [number, number] {
  const [left, right] = [from, to].map((x) => Math.round(plot.valToPos(x, "x", true)));
  return [left!, Math.max(right! - left!, 2 * devicePixelRatio)];
}
