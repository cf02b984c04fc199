/** A colour of `colours.css`, as `#rrggbb`, for drawing on a canvas. */
export function colour(name: string): string {
  const hex = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  // The minifier shortens #ffffff.
  return hex.length === 4 ? hex.replace(/\w/g, "$&$&") : hex;
}
