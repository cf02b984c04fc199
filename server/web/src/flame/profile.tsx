import { useMemo } from "preact/hooks";
import type { FlameAnswer } from "../api/types";
import { isLevel, MEASURES, percent, plural, rateOf } from "../format/units";
import { Swatch } from "../parts/kinds";
import { splitPackage } from "../parts/text";
import { isMethod } from "./cells";
import { FlameGraph, type Viewing } from "./flame-graph";
import { buildFrames, hash, type Frame } from "./tree";

const HUES = [8, 17, 26, 35, 44];

interface Props {
  answer: FlameAnswer;
  viewing: Viewing;
  /** Across several services, a frame's rate would be diluted by those that never run it. */
  isOneService: boolean;
}

/** The flame graph of one selection. */
export function Profile({ answer, viewing, isOneService }: Props) {
  const { fold } = viewing;
  const frames = useMemo(() => buildFrames([["value", answer.nodes, 1]], fold), [answer, fold]);
  const unit = MEASURES[answer.metric];
  const hasRate = isOneService && answer.observed_ns > 0 && !isLevel(answer.metric);
  const facts = ({ value, children }: Frame): [string, string][] => {
    const own = Math.max(
      children.reduce((rest, child) => rest - child.value, value),
      0,
    );
    const amount = (value: number) =>
      `${unit(Math.round(value))} (${percent(Math.round(value) / answer.total)})`;
    const rate: [string, string] = [
      "Rate",
      rateOf(answer.metric)(value / (answer.observed_ns / 1e9)),
    ];
    return [["With callees", amount(value)], ["Itself", amount(own)], ...(hasRate ? [rate] : [])];
  };
  return (
    <FlameGraph viewing={viewing} frames={frames} fill={byTier} facts={facts}>
      <div class="legend">
        <span>
          <Swatch colour="frame-own" /> Application
        </span>
        <span>
          <Swatch colour="frame-library" /> Library
        </span>
        <span>
          <Swatch colour="frame" /> Platform
        </span>
      </div>
      {answer.omitted_nodes > 0 && (
        <p class="footnote">
          The smallest {plural(answer.omitted_nodes, "frame")} are merged into “other”.
        </p>
      )}
    </FlameGraph>
  );
}

/** Only the application is in warm colours, one for each class, so that it stands out. */
function byTier(frame: Frame): string {
  if (!isMethod(frame) || frame.tier === "platform") return "var(--frame)";
  if (frame.tier === "library") return "var(--frame-library)";
  const owner = splitPackage(frame.name)[1].split(/[.$]/)[0] ?? "";
  return `hsl(${HUES[hash(owner) % HUES.length]} var(--frame-tone))`;
}
