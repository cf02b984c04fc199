import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Zone } from "../format/time";
import type { Range } from "../state/range";

/** What charts over time need of the page that they are in: the dashboard, or a report. */
export interface Host {
  range: Range;
  zone: Zone;
  zoomTo: (range: Range) => void;
  /** Lists a step's events of these kinds, or of any. A report has none to list. */
  listEvents?: (step: Range, kinds?: string[]) => void;
}

export const InHost = createContext<Host | undefined>(undefined);

export function useHost(): Host {
  const host = useContext(InHost);
  if (!host) throw new Error("a chart was rendered outside a page");
  return host;
}
