import { useMemo } from "preact/hooks";
import type { Comparison, FlameAnswer } from "../api/types";
import { change, type Unit } from "../format/units";
import { FlameGraph } from "./flame-graph";
import { buildFrames, type Frame } from "./tree";

interface Props {
  base: FlameAnswer;
  current: FlameAnswer;
  compare: Comparison;
  unit: Unit;
}

/** Two selections in one graph, coloured by how each frame changed. */
export function Differential({ base, current, compare, unit }: Props) {
  const frames = useMemo(() => {
    const scale = ({ total, observed_ns }: FlameAnswer) =>
      1 / { share: total, rate: observed_ns / 1e9, total: 1 }[compare];
    return buildFrames(["value", current.nodes, scale(current)], ["base", base.nodes, scale(base)]);
  }, [base, current, compare]);
  const facts = (frame: Frame): [string, string][] => [
    ["Baseline", unit(frame.base)],
    ["Current", unit(frame.value)],
    ["Change", frame.base ? change(frame.value / frame.base) : "new"],
  ];
  return (
    <FlameGraph frames={frames} fill={byChange} facts={facts}>
      <div class="legend">
        <span>
          Half or less <i class="ramp change" /> double or more
        </span>
        <span>
          Width is both sides together. Colour is the raw change, noise and warm-up included; the
          table has the verdicts.
        </span>
      </div>
    </FlameGraph>
  );
}

function byChange({ value, base }: Frame): string {
  const doublings = Math.log2(value / base);
  const strength = Math.round(Math.min(Math.abs(doublings), 1) * 100);
  return `color-mix(in srgb, var(--frame-${doublings > 0 ? "more" : "fewer"}) ${strength}%, var(--frame))`;
}
