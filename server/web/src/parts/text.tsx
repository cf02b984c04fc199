import type { ComponentChildren } from "preact";

export type Tone = "good" | "info" | "warning" | "critical" | "neutral";

export function Badge(props: { tone: Tone; title?: string; children: ComponentChildren }) {
  return (
    <span class={`badge ${props.tone}`} title={props.title}>
      {props.children}
    </span>
  );
}

/** The server's sentences, with flags and anything between backticks set as code. */
export function Prose({ text }: { text: string }) {
  const parts = text.split(/(`[^`]+`|(?<=^| )-(?:-[a-z]|X)\S*[\w>])/);
  return (
    <>{parts.map((part, i) => (i % 2 ? <code key={i}>{part.replaceAll("`", "")}</code> : part))}</>
  );
}

/** A class or method, with its package set back. The package is the first to be cut short, and its line never is. */
export function CodeName({ name }: { name: string }) {
  const [, method = name, line] = /^(.*)(:\d+)$/.exec(name) ?? [];
  const [prefix, rest] = splitPackage(method);
  return (
    <span class="code-name" title={name}>
      {prefix && <span class="package">{prefix}</span>}
      <span>{rest}</span>
      {line && <span class="line">{line}</span>}
    </span>
  );
}

export function splitPackage(name: string): [string, string] {
  const prefix = /^(?:[a-z_][a-z0-9_]*\.)+(?=[A-Z])/.exec(name)?.[0] ?? "";
  return [prefix, name.slice(prefix.length)];
}

export function Empty({ children }: { children: ComponentChildren }) {
  return <p class="empty">{children}</p>;
}

export function Stat(props: { label: string; value: string; children?: ComponentChildren }) {
  return (
    <div class="stat" role="group" aria-label={props.label}>
      <span>{props.label}</span>
      <strong>{props.value}</strong>
      <small>{props.children}</small>
    </div>
  );
}

/** Terms and their values. Those with no value are left out. */
export function Facts({ facts }: { facts: [string, ComponentChildren][] }) {
  const given = facts.filter(([, value]) => value !== undefined);
  return (
    <dl class="facts">
      {given.map(([term, value]) => (
        <div key={term}>
          <dt>{term}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
