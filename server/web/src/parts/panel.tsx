import type { ComponentChildren } from "preact";
import { useContext, useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Problem } from "../api/client";
import type { Query } from "../api/query";
import { Refresh } from "../state/scope";
import { isEvidence } from "../state/evidence";
import { param } from "../state/url";
import { Link } from "./link";
import { Prose } from "./text";
import { WarningBadge, Warnings, warningsOf } from "./warnings";

const SLOW_MS = 2000;

interface Props<T> {
  title: string;
  hint?: string;
  query: Query<T>;
  actions?: ComponentChildren;
  /** Shortens warnings to badges, where another panel of the view spells them out. */
  brief?: boolean;
  class?: string;
  children: (data: T) => ComponentChildren;
}

/** A titled answer, with its warnings. A slow or failed query never looks like an empty one. */
export function Panel<T>({ title, hint, query, actions, brief, children, ...rest }: Props<T>) {
  const warnings = warningsOf(query.data);
  // Only a flame graph warns of cut stacks, so no other panel explains them.
  const shortened = warnings.filter(({ code }) => brief && code !== "truncated_stacks");
  return (
    <section
      class={`panel ${rest.class ?? ""} ${isEvidence(title) ? "evidence" : ""}`}
      aria-label={title}
    >
      <header>
        <h2>{title}</h2>
        {hint && <span class="hint">{hint}</span>}
        {[...new Map(shortened.map((warning) => [warning.code, warning])).values()].map(
          (warning) => (
            <WarningBadge key={warning.code} {...warning} />
          ),
        )}
        {actions && <div class="actions">{actions}</div>}
      </header>
      <Answered query={query}>{children}</Answered>
      <Warnings warnings={warnings.filter((warning) => !shortened.includes(warning))} />
    </section>
  );
}

export function Answered<T>({ query, children }: Pick<Props<T>, "query" | "children">) {
  const { live } = useContext(Refresh);
  const { data, error, loading } = query;
  const slow = useLasting(loading, SLOW_MS);
  // The panel keeps its last height while it loads, so that the panels below do not jump.
  const [holder, height] = [useRef<HTMLDivElement>(null), useRef<number>()];
  useLayoutEffect(() => {
    const element = holder.current!;
    const observer = new ResizeObserver(() => (height.current = element.offsetHeight));
    if (data !== undefined) observer.observe(element);
    return () => observer.disconnect();
  }, [holder, height, data]);
  return (
    <div class={`answer ${loading && !live ? "stale" : ""}`} aria-busy={loading} ref={holder}>
      {slow && (
        <p class="slow" role="status">
          Still waiting for the server. A shorter range answers sooner.
        </p>
      )}
      {error ? (
        <Failed error={error} />
      ) : data === undefined ? (
        <div class="skeleton" style={{ height: height.current }} />
      ) : (
        children(data)
      )}
    </div>
  );
}

/** A question that the server refused would be refused again, so the way out is to change it. */
function Failed({ error }: { error: Error }) {
  const { again } = useContext(Refresh);
  if (!(error instanceof Problem) || error.status !== 400) {
    return (
      <Failure title="This query failed." message={error.message}>
        <button onClick={again}>Try again</button>
      </Failure>
    );
  }
  const { parameter = "" } = error.fields;
  return (
    <Failure title="The server cannot answer this." message={error.message}>
      {param(parameter) && (
        <Link class="button" to={{ [parameter]: undefined }}>
          Clear {parameter}
        </Link>
      )}
    </Failure>
  );
}

export function Failure(props: { title: string; message: string; children?: ComponentChildren }) {
  return (
    <div class="failure" role="alert">
      <p>
        <strong>{props.title}</strong> <Prose text={props.message} />
      </p>
      {props.children}
    </div>
  );
}

/** Whether `condition` has held for `ms`. */
function useLasting(condition: boolean, ms: number): boolean {
  const [lasted, setLasted] = useState(false);
  useEffect(() => {
    setLasted(false);
    if (!condition) return;
    const timer = setTimeout(() => setLasted(true), ms);
    return () => clearTimeout(timer);
  }, [condition, ms]);
  return condition && lasted;
}
