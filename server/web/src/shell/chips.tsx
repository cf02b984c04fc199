import { Link } from "../parts/link";
import { CodeName } from "../parts/text";
import { focusOn, refocus } from "../state/focus";
import { currentView } from "./views";

const LABELS: Record<string, string> = { frame: "through", holder: "held by", event: "name" };

/** What the view is narrowed to. It stays in sight, since it changes every figure below. */
export function Chips() {
  const filters = Object.entries(focusOn(currentView().filters ?? []));
  if (filters.length === 0) return null;
  return (
    <div class="chips" role="group" aria-label="Filters">
      <span class="muted">Only</span>
      {filters.map(([name, value]) => (
        <span class="chip" key={name}>
          <span class="muted">{LABELS[name] ?? name}</span>
          <CodeName name={value} />
          <Link to={refocus({ [name]: undefined })} aria-label={`Remove the ${name} filter`}>
            ×
          </Link>
        </span>
      ))}
    </div>
  );
}
