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

/** A row's key, which leads to the same view of that row alone. */
export function RowKey({
  by,
  row,
}: {
  by: Grouping;
  row: { key: string; mainly?: Mainly | null };
}) {
  const { focus } = useScope();
  const { key, mainly } = row;
  if (by.group === "service") return <Link to={{ service: key }}>{key}</Link>;
  if (by.group === "instance") return <InstanceLink id={key} />;
  const filter = filterOf(by.group);
  // The smallest rows of a full table, which no filter stands for.
  if (!filter || key === "other") return <span title={key}>{key}</span>;
  const to = { ...refocus({ [filter]: key }), [by.name]: nextGroup(by.groups, by.group, focus) };
  return (
    <span class="row-key">
      <Link to={to} title={key}>
        {OF_CODE.includes(filter) ? <CodeName name={key} /> : key}
      </Link>
      {mainly && <MainlyNote origin={key} mainly={mainly} />}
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
  const title = mainly.site ? `The innermost frame is mainly ${mainly.site}` : undefined;
  return <small title={title}>{parts.filter(Boolean).join(", ")}</small>;
}

function InstanceLink({ id }: { id: string }) {
  const { roster, services } = useScope();
  return (
    <span class="row-key">
      <Link to={{ instance: id }}>{id}</Link>
      {services > 1 && <small>{servicesOf(roster, id)}</small>}
    </span>
  );
}

/** One recording can be stored under several services, with the same id in each. */
export const servicesOf = (instances: Instance[], id: string): string =>
  instances.flatMap((instance) => (instance.id === id ? instance.service : [])).join(", ");
