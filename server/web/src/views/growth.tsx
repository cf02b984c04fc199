import { all, useQuery, useSeriesOf } from "../api/query";
import { stepsOf } from "../charts/steps";
import { TimeChart } from "../charts/time-chart";
import { COLOURS, heldTrace } from "../charts/traces";
import { bytes } from "../format/units";
import { useNone } from "../parts/nothing";
import { Panel } from "../parts/panel";
import { Empty } from "../parts/text";
import { useScope } from "../state/scope";
import { KINDS, type HeldKind } from "./held";

const MOST_ORIGINS = 5;

/** What the fastest-growing origins held at each full view. */
export function Growth({ kind }: { kind: HeldKind }) {
  const { focus } = useScope();
  const ranked = useQuery("live", {
    kind,
    group_by: "origin",
    sort: "growth",
    limit: MOST_ORIGINS,
  });
  // Sorted by name, so that a change of rank neither swaps colours nor causes a new query.
  const origins = (ranked.data?.rows ?? [])
    .filter(({ key }) => key !== "other")
    // The filter can name a line, which is narrower than the row's method.
    .map(({ key, change }) => ({ origin: focus.origin ?? key, isLeak: Boolean(change?.leaking) }))
    .sort((a, b) => a.origin.localeCompare(b.origin));
  const series = useSeriesOf(origins.map(({ origin }) => ({ metric: KINDS[kind].bytes, origin })));
  const idle = useNone("No sampled object was still held");
  const hint =
    "the origins that grew the most, at each full view" +
    ((ranked.data?.instances ?? 0) > 1 ? "; the mean of the instances that had one then" : "");
  return (
    <Panel title="Growth" hint={hint} class="lane" query={all(ranked, series)} brief>
      {([, answers]) =>
        origins.length ? (
          <TimeChart
            label="Growth"
            steps={stepsOf(answers)}
            traces={origins.map(({ origin, isLeak }, i) => ({
              ...heldTrace(answers[i]),
              label: isLeak ? `${origin}, leaking` : origin,
              colour: COLOURS[i]!,
            }))}
            unit={bytes}
            idle={idle}
          />
        ) : (
          <Empty>{idle}</Empty>
        )
      }
    </Panel>
  );
}
