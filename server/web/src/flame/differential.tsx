import { useMemo } from "preact/hooks";
import type { Comparison, FlameAnswer } from "../api/types";
import { change, type Unit } from "../format/units";
import { FlameGraph, type Viewing } from "./flame-graph";
import { buildFrames, type Frame } from "./tree";

interface Props {
  base: FlameAnswer;
  current: FlameAnswer;
  compare: Comparison;
  unit: Unit;
  viewing: Viewing;
}

/** Two selections in one graph, coloured by how each frame changed. */
export function Differential({ base, current, compare, unit, viewing }: Props) {
  const { fold } = viewing;
  const frames = useMemo(() => {
    const scale = ({ total, observed_ns }: FlameAnswer) =>
      1 / { share: total, rate: observed_ns / 1e9, total: 1 }[compare];
    return buildFrames(
      [
        ["value", current.nodes, scale(current)],
        ["base", base.nodes, scale(base)],
      ],
      fold,
    );
  }, [base, current, compare, fold]);
  const facts = (frame: Frame): [string, string][] => [
    ["Baseline", unit(frame.base)],
    ["Current", unit(frame.value)],
    ["Change", frame.base ? change(frame.value / frame.base) : "new"],
  ];
  return (
    <FlameGraph viewing={viewing} frames={frames} fill={byChange} facts={facts}>
      <div class="legend">
        <span>
          Gone <i class="ramp change" /> new
        </span>
        <span>
          Width is both sides together. Colour is the raw change, noise and warm-up included; the
          table has the verdicts.
          {compare !== "share" && " Share leaves out a change in load."}
        </span>
      </div>
    </FlameGraph>
  );
}

/** The change over the larger side, which never saturates: double is 50%, and ten times 90%. */
function byChange({ value, base }: Frame): string {
  const strength = Math.round((Math.abs(value - base) / (Math.max(value, base) || 1)) * 100);
  return `color-mix(in srgb, var(--frame-${value > base ? "more" : "fewer"}) ${strength}%, var(--frame))`;
}
