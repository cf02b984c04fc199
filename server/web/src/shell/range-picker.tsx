import { useRef, useState } from "preact/hooks";
import { span, zoneName } from "../format/time";
import { Icon, IconButton } from "../parts/icon";
import { Tabs } from "../parts/link";
import { serverNow } from "../state/clock";
import { resolve, transform, type Range } from "../state/range";
import { zoomTo } from "../state/scope";
import { boundParams, readableTime } from "../state/typed-range";
import { go, param, zone } from "../state/url";

const PRESETS: [label: string, from?: string, to?: string][] = [
  ["Latest data"],
  ["Last 5 minutes", "now-5m", "now"],
  ["Last hour", "now-1h", "now"],
  ["Last 6 hours", "now-6h", "now"],
  ["Last 24 hours", "now-24h", "now"],
  ["Last 7 days", "now-7d", "now"],
  ["All stored", "start"],
];

export function RangePicker({ range }: { range?: Range }) {
  const form = useRef<HTMLFormElement>(null);
  const [problem, setProblem] = useState<string>();
  const today = range?.to ?? serverNow();
  const field = (name: string) => form.current?.elements.namedItem(name) as HTMLInputElement;
  /** Fills the fields that the reader has not typed in. An open end stays open. */
  const fill = () => {
    for (const name of ["from", "to"] as const) {
      const [input, given] = [field(name), param(name) ?? ""];
      if (input.value !== input.defaultValue) continue;
      const isKept = /^now/i.test(given) || (name === "to" && !given);
      input.value = input.defaultValue =
        isKept || !range ? given : readableTime(range[name], zone());
    }
  };
  const reset = () => {
    form.current?.reset();
    fill();
    setProblem(undefined);
  };
  const apply = (from?: string, to?: string) => {
    form.current?.hidePopover();
    go({ from, to, events_from: undefined, events_to: undefined });
  };
  const submit = (event: Event) => {
    event.preventDefault();
    try {
      const now = serverNow();
      const { from, to } = boundParams(field("from").value, field("to").value, zone(), today, now);
      resolve({ from, to }, range, now);
      apply(from, to);
    } catch (error) {
      setProblem((error as Error).message);
    }
  };
  const move = (factor: number, shift?: number) => () =>
    range && zoomTo(transform(range, factor, shift));
  const preset = PRESETS.find(([, from, to]) => from === param("from") && to === param("to"));
  const label = preset?.[1] ? preset[0] : range ? span(range, zone()) : "Time range";
  // A phone has no room for the date of a range within one day.
  const dateLength = /^[\d-]+ (?=[^-]*$)/.exec(label)?.[0].length ?? 0;
  return (
    <div class="joined">
      <IconButton icon="earlier" label="Earlier" onClick={move(1, -0.5)} />
      <button class="range" popovertarget="range" title={preset?.[0] ?? "Time range"}>
        <Icon name="clock" />
        <span>
          <span class="date">{label.slice(0, dateLength)}</span>
          {label.slice(dateLength)}
        </span>
        <b>{zoneName(today, zone())}</b>
      </button>
      <IconButton icon="later" label="Later" onClick={move(1, 0.5)} />
      <IconButton icon="out" label="Zoom out" onClick={move(2)} />
      <form
        id="range"
        class="sheet"
        popover="auto"
        ref={form}
        onBeforeToggle={reset}
        onSubmit={submit}
      >
        <div class="typed">
          <label>
            From{" "}
            <input
              name="from"
              autofocus
              autocomplete="off"
              onFocus={(event) => event.currentTarget.select()}
            />
          </label>
          <label>
            To <input name="to" autocomplete="off" placeholder="the latest data" />
          </label>
          {problem ? (
            <small class="problem" role="alert">
              {problem}
            </small>
          ) : (
            <small>14:03, 2026-01-31 14:03 or now-15m</small>
          )}
          <button class="primary">Apply</button>
          {/* What was filled in is in the old zone until it is filled again. */}
          <div onClick={fill}>
            <Tabs name="tz" label="Time zone" options={["local", "utc"]} value={zone()} />
          </div>
        </div>
        <div class="presets">
          {PRESETS.map(([label, from, to]) => (
            <button
              type="button"
              key={label}
              aria-pressed={label === preset?.[0]}
              onClick={() => apply(from, to)}
            >
              {label}
            </button>
          ))}
        </div>
      </form>
    </div>
  );
}
