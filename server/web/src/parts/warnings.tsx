import type { Warning } from "../api/types";
import { Icon } from "./icon";
import { Badge, Prose } from "./text";

const LABELS: Record<string, string> = {
  aliasing: "sampler in step with a loop",
  data_loss: "data was lost",
  sizes_unknown: "no object sizes",
  threshold: "short waits not recorded",
  pauses_from_cycles: "pauses summed by cycle",
};

const label = (code: string) => LABELS[code] ?? code.replaceAll("_", " ");

/** The warnings of an answer or a list of answers, once for each code. */
export function warningsOf(data: unknown): Warning[] {
  const answers = [data].flat(2) as ({ warnings?: Warning[] } | undefined)[];
  const found = answers.flatMap((answer) => answer?.warnings ?? []);
  return [...new Map(found.map((warning) => [warning.code, warning])).values()];
}

export function Warnings({ warnings }: { warnings: Warning[] }) {
  return (
    <>
      {warnings.map(({ code, message }) => (
        <p class="caution" role="note" key={code}>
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
