import type { Service } from "../api/types";
import { dateTime, span } from "../format/time";
import { plural } from "../format/units";
import { Link } from "../parts/link";
import { overlaps, storedRange } from "../state/range";
import { useScope } from "../state/scope";
import { zone } from "../state/url";

const LATEST = { from: undefined, to: undefined, events_from: undefined, events_to: undefined };

/**
 * Says that the range has no data, and offers one that does. A fixed range stays when the selection
 * changes, so it can miss all of the new selection's data.
 */
export function NoData({ services, isListed }: { services: Service[]; isListed: boolean }) {
  const { range, roster } = useScope();
  const stored = storedRange(services)!;
  const isBetween = isListed && !roster.some((one) => overlaps(storedRange([one])!, range));
  if (overlaps(stored, range) && !isBetween) return null;
  return (
    <p class="notice" role="status">
      <span>
        <b>This range has no data.</b> What is stored for this selection runs from{" "}
        {span(stored, zone())}.
      </span>
      <Link class="button" to={LATEST}>
        Show the latest data
      </Link>
    </p>
  );
}

/** An answer is only as whole as what the agents have sent so far. */
export function DataDue() {
  const { behind } = useScope();
  const [furthest] = behind.toSorted((a, b) => Date.parse(a.last_seen) - Date.parse(b.last_seen));
  if (!furthest) return null;
  return (
    <p class="notice" role="status">
      <span>
        <b>Data is still due from {plural(behind.length, "instance")}</b>, so these figures can
        change. {furthest.service} · {furthest.id} has not ended, and has sent nothing from after{" "}
        {dateTime(Date.parse(furthest.last_seen), zone())}.
      </span>
      <Link class="button" to={{ view: "instances" }}>
        Show the instances
      </Link>
    </p>
  );
}
