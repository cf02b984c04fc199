import { useQuery } from "../api/query";
import type { FlameAnswer } from "../api/types";
import { wordsFor } from "../format/units";
import { Nothing } from "../parts/nothing";
import { Panel } from "../parts/panel";
import { useScope } from "../state/scope";
import { FlameControls, flameParams, viewing } from "./controls";
import { Profile } from "./profile";

interface Props {
  title: string;
  /** Left unsaid, it is objects where every size is known, and otherwise bytes. */
  metric?: FlameAnswer["metric"];
  empty: string;
}

export function FlamePanel({ title, metric, empty }: Props) {
  const { services } = useScope();
  const params = flameParams();
  const query = useQuery("flamegraph", { metric, ...params });
  const shown = query.data?.metric ?? metric;
  const by = shown && `by ${wordsFor(shown)}`;
  const hint = [by, params.invert && "innermost frames on top"].filter(Boolean).join(", ");
  return (
    <Panel title={title} hint={hint} query={query} actions={<FlameControls />} brief>
      {(answer) =>
        answer.total ? (
          <Profile answer={answer} viewing={viewing()} isOneService={services === 1} />
        ) : (
          <Nothing summary={answer}>{empty}</Nothing>
        )
      }
    </Panel>
  );
}
