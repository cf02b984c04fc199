import { useContext, useLayoutEffect } from "preact/hooks";
import { Icon } from "../parts/icon";
import { Facts } from "../parts/text";
import { transform, type Range } from "../state/range";
import { Refresh, zoomTo } from "../state/scope";
import { theme } from "../state/theme";
import { go } from "../state/url";
import { keyOf, VIEWS } from "./views";

const HELP: [string, string][] = [
  ["1 to 9, 0", "Go to a view"],
  ["s", "Choose a service"],
  ["t", "Type a time range"],
  ["[ ]", "Move earlier or later"],
  ["- +", "Zoom out or in"],
  ["/", "Search the flame graph"],
  ["r", "Refresh"],
  ["d", "Dark or light"],
  ["← → Enter", "On a chart: move along it, and list a step's events"],
  ["← ↑ ↓ → Esc", "On a flame graph: move the zoom, and reset it"],
];

export const toggleTheme = (): void =>
  go({ theme: theme() === "dark" ? "light" : "dark" }, "replaceState");

export function useShortcuts(range: Range | undefined): void {
  const { again } = useContext(Refresh);
  useLayoutEffect(() => {
    const find = (selector: string) => document.querySelector<HTMLElement>(selector);
    const move = (factor: number, shift?: number) => () =>
      range && zoomTo(transform(range, factor, shift));
    const actions: Record<string, () => void> = {
      ...Object.fromEntries(VIEWS.map(({ name }, i) => [keyOf(i), () => go({ view: name })])),
      "[": move(1, -0.5),
      "]": move(1, 0.5),
      "-": move(2),
      "+": move(0.5),
      "=": move(0.5),
      "/": () => find("input[type=search]")?.focus(),
      "?": () => find("#keys")?.togglePopover(),
      s: () => find("#service")?.focus(),
      t: () => find("#range")?.togglePopover(),
      r: again,
      d: toggleTheme,
    };
    const press = (event: KeyboardEvent) => {
      const action = actions[event.key];
      if (isTyping(event) || !action || isChord(event)) return;
      event.preventDefault();
      action();
    };
    addEventListener("keydown", press);
    addEventListener("change", releaseMenu);
    return () => {
      removeEventListener("keydown", press);
      removeEventListener("change", releaseMenu);
    };
  });
}

/** Many layouts need Alt or AltGr for a bracket, but none does for a letter or a digit. */
function isChord(event: KeyboardEvent): boolean {
  const control = event.ctrlKey && !event.getModifierState("AltGraph");
  return event.metaKey || control || (event.altKey && /^\w$/.test(event.key));
}

/** How long a menu waits for the next letter of an option. */
const SPELLING_MS = 1000;

/** What was last typed in a menu, and when. */
let spelt = { text: "", at: -Infinity };

/**
 * Whether a key belongs to the focused control. In a menu, only keys that spell the start of an
 * option do, and the others remain shortcuts.
 */
function isTyping({ target, key, timeStamp }: KeyboardEvent): boolean {
  if (!(target instanceof HTMLSelectElement))
    return Boolean((target as Element).closest("input, dialog"));
  const text = ((timeStamp - spelt.at < SPELLING_MS ? spelt.text : "") + key).toLowerCase();
  const spells = [...target.options].some((option) => option.text.toLowerCase().startsWith(text));
  spelt = { text: spells ? text : "", at: timeStamp };
  return spells;
}

/**
 * Takes the focus from a menu after a choice, so that shortcuts work again. A choice made by typing
 * keeps the focus, since more letters may follow.
 */
function releaseMenu({ target, timeStamp }: Event): void {
  if (target instanceof HTMLSelectElement && timeStamp - spelt.at > SPELLING_MS) target.blur();
}

export function ShortcutHelp() {
  return (
    <>
      <button popovertarget="keys">
        <Icon name="keys" /> <span>Keys</span>
      </button>
      <div id="keys" class="sheet" popover="auto">
        <h2>Keys</h2>
        <Facts facts={HELP} />
      </div>
    </>
  );
}
