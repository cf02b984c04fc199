import { useCallback, useEffect, useMemo, useState } from "preact/hooks";
import { isBusy } from "../api/client";
import { choice, param } from "./url";

export const INTERVALS = ["10s", "2s", "60s", "off"] as const;

/** Begins a round of queries on request, and on a timer while the range follows the present. */
export function useRefresh(address: string) {
  const [last, setLast] = useState({ round: 0, timedAt: undefined as string | undefined });
  const begin = useCallback(
    (timedAt?: string) => setLast(({ round }) => ({ round: round + 1, timedAt })),
    [],
  );
  const seconds = isLive() ? parseInt(choice("refresh", INTERVALS)) : undefined;
  useEffect(() => {
    if (!seconds) return;
    const timer = setInterval(() => {
      // A new round would cancel a slow query for ever, or redraw a chart in mid-drag.
      const wait = document.hidden || isBusy() || document.querySelector(".plot:active");
      if (!wait) begin(location.search);
    }, seconds * 1000);
    return () => clearInterval(timer);
  }, [seconds, begin]);
  const bounds = `${param("view")} ${param("from")} ${param("to")}`;
  // eslint-disable-next-line react-hooks/exhaustive-deps -- the clock is read only when these change
  const now = useMemo(() => Date.now(), [last.round, bounds]);
  return { round: last.round, now, live: last.timedAt === address, again: () => begin() };
}

export function isLive(): boolean {
  return choice("refresh", INTERVALS) !== "off" && /^now/i.test(param("to") ?? "now");
}
