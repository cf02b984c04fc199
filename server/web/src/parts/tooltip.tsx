import { render, type ComponentChildren } from "preact";

const GAP = 14;

const element = Object.assign(document.createElement("div"), {
  className: "tooltip",
  hidden: true,
});
element.setAttribute("role", "tooltip");
// Going back or forward can remove the element under the pointer, which then never reports that the
// pointer has left it.
addEventListener("popstate", hideTooltip);

/** Shows the page's one tooltip beside a point of the viewport, and keeps it on screen. */
export function showTooltip(x: number, y: number, content: ComponentChildren): void {
  if (!element.isConnected) document.body.append(element);
  render(content, element);
  element.hidden = false;
  const place = (at: number, size: number, room: number) =>
    Math.max(at + GAP + size < room ? at + GAP : at - GAP - size, 0);
  const left = place(x, element.offsetWidth, document.documentElement.clientWidth);
  element.style.translate = `${left}px ${place(y, element.offsetHeight, innerHeight)}px`;
}

export function hideTooltip(): void {
  element.hidden = true;
}
