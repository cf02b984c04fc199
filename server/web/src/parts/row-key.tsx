import type { ComponentChildren } from "preact";
import type { Instance, Mainly } from "../api/types";
import { filterOf, nextGroup, refocus } from "../state/focus";
import { useScope } from "../state/scope";
import { Link } from "./link";
import { CodeName, splitPackage } from "./text";

/** How a table is grouped, how else it could be, and the parameter that says so. */
export interface Grouping {
  group: string;
  groups: readonly string[];
  name: string;
}

const OF_CODE = ["origin", "site", "class"];

interface Props {
  by: Grouping;
  row: { key: string; mainly?: Mainly };
  /** What else to say about the row. It goes under the key, which needs all the width. */
  children?: ComponentChildren;
}

/** A row's key, which leads to the same view of that row alone. */
export function RowKey({ by, row: { key, mainly }, children }: Props) {
  const { focus, roster, services } = useScope();
  const filter = filterOf(by.group);
  // "other" is the smallest rows of a full table, which no filter stands for.
  const to = ["service", "instance"].includes(by.group)
    ? { [by.group]: key }
    : filter &&
      key !== "other" && {
        ...refocus({ [filter]: key }),
        [by.name]: nextGroup(by.groups, by.group, focus),
      };
  const name = filter && OF_CODE.includes(filter) ? <CodeName name={key} /> : key;
  return (
    <span class="row-key">
      {to ? (
        <Link to={to} title={key}>
          {name}
        </Link>
      ) : (
        <span title={key}>{name}</span>
      )}
      <span class="notes">
        {mainly && <MainlyNote origin={key} mainly={mainly} />}
        {by.group === "instance" && services > 1 && <small>{servicesOf(roster, key)}</small>}
        {children}
      </span>
    </span>
  );
}

/** What an origin does: as in "line 41, through String.format, byte[]". */
function MainlyNote({ origin, mainly }: { origin: string; mainly: Mainly }) {
  const short = (name: string) => splitPackage(name)[1];
  const line = /:(\d+)$/.exec(mainly.line ?? "")?.[1];
  const parts = [
    line && mainly.line !== origin && `line ${line}`,
    mainly.through && `through ${short(mainly.through)}`,
    mainly.class && `mainly ${short(mainly.class)}`,
  ];
  const text = parts.filter(Boolean).join(", ");
  const site = mainly.site ? `\nThe innermost frame is mainly ${mainly.site}` : "";
  return <small title={text + site}>{text}</small>;
}

/** One recording can be stored under several services, with the same id in each. */
export const servicesOf = (instances: Instance[], id: string): string =>
  instances.flatMap((instance) => (instance.id === id ? instance.service : [])).join(", ");
