import type { ComponentChildren } from "preact";
import { go, href, isOn, type Changes } from "../state/url";

interface Props {
  to: Changes;
  class?: string;
  title?: string;
  "aria-label"?: string;
  current?: boolean;
  children: ComponentChildren;
}

/** A real link, so that it can be copied or opened in a new tab. */
export function Link({ to, current, children, ...rest }: Props) {
  const follow = (event: MouseEvent) => {
    if (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(to);
  };
  return (
    <a href={href(to)} onClick={follow} aria-current={current || undefined} {...rest}>
      {children}
    </a>
  );
}

const TITLES: Record<string, string> = { utc: "UTC", cpu: "CPU", line: "Site line" };

/** An option of the address or the API, in words. */
export const titleOf = (option: string): string =>
  TITLES[option] ?? option[0]?.toUpperCase() + option.slice(1).replaceAll("_", " ");

/** A setting that is on while its parameter is `true`. */
export function Toggle({
  name,
  title,
  children,
}: {
  name: string;
  title: string;
  children: string;
}) {
  const on = isOn(name);
  return (
    <div class="tabs">
      <Link to={{ [name]: on ? undefined : "true", zoom: undefined }} title={title} current={on}>
        {children}
      </Link>
    </div>
  );
}

interface TabsProps<T extends string> {
  /** The parameter that it sets. */
  name: string;
  label: string;
  options: readonly T[];
  value: T;
}

export function Tabs<T extends string>({ name, label, options, value }: TabsProps<T>) {
  return (
    <div class="tabs" role="group" aria-label={label}>
      {options.map((option) => (
        <Link key={option} to={{ [name]: option }} current={option === value}>
          {titleOf(option)}
        </Link>
      ))}
    </div>
  );
}
