// What stands in place of an empty table, list or chart. Emptiness has several causes.
import { useScope } from "../state/scope";
import { Empty } from "./text";
import { hasOmissions } from "./warnings";

/** Tells "nothing happened" from "nobody was looking", and from "the filters leave nothing". */
export function Nothing({
  summary,
  children,
}: {
  summary: { observed_ns: number };
  children: string;
}) {
  const none = useNone(children);
  return <Empty>{summary.observed_ns ? none : whyUnobserved(summary)}</Empty>;
}

/** The same for an answer that does not say how long was observed. */
export function NoneRecorded({ answer, children }: { answer: unknown; children: string }) {
  const none = useNone(children);
  return (
    <Empty>{hasOmissions(answer) ? "Not recorded for some or all of this range." : none}</Empty>
  );
}

/** The words for nothing having happened, unless filters may be hiding what did. */
export function useNone(words: string): string {
  return Object.keys(useScope().focus).length ? "Nothing here matches the filters." : words;
}

export const whyUnobserved = (answer: unknown): string =>
  hasOmissions(answer) ? "Not recorded in this range." : "Nothing was observed in this range.";
