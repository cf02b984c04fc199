import type { Warning } from "../api/types";
import { Icon } from "./icon";
import { Badge, Prose } from "./text";

const LABELS: Record<string, string> = {
  aliasing: "sampler in step with a loop",
  data_loss: "data was lost",
  sizes_unknown: "no object sizes",
  java_only: "Java code only",
  threshold: "short waits not recorded",
  over_budget: "lightest merged into other",
  pauses_from_cycles: "pauses summed by cycle",
};

const label = (code: string) => LABELS[code] ?? code.replaceAll("_", " ");

/** The warnings of an answer or a list of answers, once for each code, or for each kind that is missing. */
export function warningsOf(data: unknown): Warning[] {
  const answers = [data].flat(2) as ({ warnings?: Warning[] } | undefined)[];
  const found = answers.flatMap((answer) => answer?.warnings ?? []);
  const key = ({ code, message }: Warning) => (code === "not_recorded" ? message : code);
  return [...new Map(found.map((warning) => [key(warning), warning])).values()];
}

/** Whether what an answer is about went unrecorded for any of the range. */
export const hasOmissions = (data: unknown): boolean =>
  warningsOf(data).some(({ code }) => code === "not_recorded");

export function Warnings({ warnings }: { warnings: Warning[] }) {
  return (
    <>
      {warnings.map(({ message }) => (
        <p class="caution" role="note" key={message}>
          <Icon name="warning" />
          <span>
            <Prose text={message} />
          </span>
        </p>
      ))}
    </>
  );
}

/** The short form, for a row, or where the full text is already on the page. */
export function WarningBadge({ code, message }: { code: string; message?: string }) {
  return (
    <Badge tone="warning" title={message}>
      {label(code)}
    </Badge>
  );
}
