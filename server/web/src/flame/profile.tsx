import { useMemo } from "preact/hooks";
import type { FlameAnswer } from "../api/types";
import { MEASURES, percent, perSecond, plural } from "../format/units";
import { splitPackage } from "../parts/text";
import { useScope } from "../state/scope";
import { FlameGraph } from "./flame-graph";
import { buildFrames, hash, type Frame } from "./tree";

const HUES = [12, 24, 36, 46, 150, 175, 198, 214, 232];
const NOT_THE_APPLICATION = /^(javax?|jdk|sun)\.|^\+ |^(total|other|truncated|unknown)$/;

/** The flame graph of one selection. */
export function Profile({ answer }: { answer: FlameAnswer }) {
  const frames = useMemo(() => buildFrames(["value", answer.nodes, 1]), [answer]);
  const unit = MEASURES[answer.metric];
  // A frame's rate would be diluted by the services that never run it.
  const hasRate = useScope().services === 1 && answer.observed_ns > 0;
  const facts = ({ value, children }: Frame): [string, string][] => {
    const own = Math.max(
      children.reduce((rest, child) => rest - child.value, value),
      0,
    );
    const amount = (value: number) =>
      `${unit(Math.round(value))} (${percent(Math.round(value) / answer.total)})`;
    const rate: [string, string] = ["Rate", perSecond(unit)(value / (answer.observed_ns / 1e9))];
    return [["With callees", amount(value)], ["Itself", amount(own)], ...(hasRate ? [rate] : [])];
  };
  return (
    <FlameGraph frames={frames} fill={byClass} facts={facts}>
      {answer.omitted_nodes > 0 && (
        <p class="footnote">
          The smallest {plural(answer.omitted_nodes, "frame")} are merged into “other”.
        </p>
      )}
    </FlameGraph>
  );
}

/** One hue for each class, and grey for the platform, so that the application stands out. */
function byClass({ name }: Frame): string {
  if (NOT_THE_APPLICATION.test(name)) return "var(--frame)";
  const owner = splitPackage(name)[1].split(/[.$]/)[0] ?? "";
  return `hsl(${HUES[hash(owner) % HUES.length]} var(--frame-tone))`;
}
