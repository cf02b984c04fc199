import { useState } from "preact/hooks";
import type { FlameAnswer } from "../api/types";
import { STAND_INS } from "../flame/cells";
import { Profile } from "../flame/profile";

const METRICS = {
  objects: "Objects",
  bytes: "Bytes",
  lock_wait: "Lock waits",
  cpu: "CPU time",
  live_bytes: "Live bytes",
  native_bytes: "Native bytes",
};

type Metric = keyof typeof METRICS;

export type FlameAnswers = Partial<Record<Metric, FlameAnswer | null>>;

/** A GC log has bytes, and no stacks for them. */
const hasCode = (answer: FlameAnswer | null) =>
  answer?.total && answer.nodes.some(({ name }) => !STAND_INS.includes(name));

/** One flame graph, of whichever metric the reader chooses. */
export function Flames({ answers }: { answers: FlameAnswers }) {
  // Without object sizes, the answer about objects is in bytes, and says so.
  const given = Object.values(answers).filter(hasCode);
  const answerOf = (metric?: Metric) => given.find((answer) => answer?.metric === metric);
  const metrics = (Object.keys(METRICS) as Metric[]).filter(answerOf);
  const [metric, setMetric] = useState(metrics[0]);
  const [zoom, onZoom] = useState<string>();
  const [search, setSearch] = useState("");
  const [fold, setFold] = useState(false);
  const answer = answerOf(metric);
  if (!answer) return null;
  return (
    <section aria-label="Flame graph">
      <h2>Flame graph</h2>
      <div class="controls">
        {metrics.map((option) => (
          <button key={option} aria-pressed={option === metric} onClick={() => setMetric(option)}>
            {METRICS[option]}
          </button>
        ))}
        <label>
          <input type="checkbox" checked={fold} onChange={() => setFold(!fold)} /> Fold libraries
        </label>
        <input
          type="search"
          aria-label="Search frames"
          placeholder="Search frames"
          value={search}
          onInput={({ currentTarget }) => setSearch(currentTarget.value)}
        />
      </div>
      <Profile
        answer={answer}
        viewing={{ zoom, onZoom, search: search.trim(), fold }}
        isOneService
      />
    </section>
  );
}
