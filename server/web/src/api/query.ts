import { useContext, useEffect, useState } from "preact/hooks";
import { Refresh, useScope } from "../state/scope";
import { apiUrl, get, type Params } from "./client";
import type { Routes, TimeSeries } from "./types";

/** The most rows that the API gives. */
export const MOST_ROWS = 10_000;

/**
 * A question to the server. While a new answer is on its way, `data` keeps the last answer, but
 * only if the two questions differ just in their range or number of rows. Any other old answer
 * would be shown under the wrong heading.
 */
export interface Query<T> {
  data?: T;
  error?: Error;
  loading: boolean;
}

/** The routes that can be narrowed to a class, a thread and so on. */
const NARROWED = /^(allocations|cpu|events|flamegraph|gc\/(?!mmu)|live|locks|safepoints|series)/;

/** The selection, range and filters in view, as far as a route takes them. */
export function useScopeParams(route: string): Params {
  const { filter, focus, app } = useScope();
  const narrowed = NARROWED.test(route);
  return { ...filter, ...(narrowed && focus), ...((narrowed || route === "findings") && { app }) };
}

/** Asks about what is in view, which `params` may override. */
export function useQuery<R extends keyof Routes>(route: R, params: Params = {}): Query<Routes[R]> {
  return useUnscoped(route, { ...useScopeParams(route), ...params });
}

export function useUnscoped<R extends keyof Routes>(route: R, params: Params): Query<Routes[R]> {
  const query = useAnswers<Routes[R]>([apiUrl(route, params)]);
  return { ...query, data: query.data?.[0] };
}

/** Several metrics on the same steps. */
export function useSeries(metrics: string[], params: Params = {}): Query<TimeSeries[]> {
  return useSeriesOf(metrics.map((metric) => ({ ...params, metric })));
}

export function useSeriesOf(questions: Params[]): Query<TimeSeries[]> {
  const common = { ...useScopeParams("series"), step: useScope().step };
  const url = (params: Params) => apiUrl("series", { ...common, ...params });
  return useAnswers(questions.map(url), getOnSameSteps);
}

/** Combines queries into one, which has data once they all do, and an error if any has one. */
export function all<T extends unknown[]>(...queries: { [K in keyof T]: Query<T[K]> }): Query<T> {
  const answers = queries.map((query) => query.data);
  return {
    data: answers.includes(undefined) ? undefined : (answers as T),
    error: queries.find((query) => query.error)?.error,
    loading: queries.some((query) => query.loading),
  };
}

type Getter = (urls: string[], signal: AbortSignal) => Promise<unknown[]>;

const getAll: Getter = (urls, signal) => Promise.all(urls.map((url) => get(url, signal)));

/**
 * Fetches series on the same steps. Retention can make the server answer one metric in wider steps
 * than were asked for, and all are then fetched again at that width.
 */
const getOnSameSteps: Getter = async (urls, signal) => {
  const answers = (await getAll(urls, signal)) as TimeSeries[];
  const widest = Math.max(...answers.map((answer) => answer.resolution_ms));
  if (answers.every((answer) => answer.resolution_ms === widest)) return answers;
  const widen = (url: string) => url.replace(/(?<=[?&]step=)[^&]*/, `${widest}ms`);
  return getAll(urls.map(widen), signal);
};

function useAnswers<T>(urls: string[], getter = getAll): Query<T[]> {
  const question = JSON.stringify({ urls, round: useContext(Refresh).round });
  const [last, setLast] = useState<{ question?: string; data?: T[]; error?: Error }>({});
  useEffect(() => {
    const control = new AbortController();
    const { urls } = JSON.parse(question) as { urls: string[] };
    const settle = (outcome: typeof last) => control.signal.aborted || setLast(outcome);
    getter(urls, control.signal).then(
      (data) => settle({ question, data: data as T[] }),
      (error: Error) => settle({ question, error }),
    );
    return () => control.abort();
  }, [question, getter]);
  const { data, error } = subjectOf(last.question) === subjectOf(question) ? last : {};
  return { data, error, loading: last.question !== question };
}

const subjectOf = (question = ""): string =>
  question.replace(/\b(base_)?(from|to|step|limit)=[^&"]*|"round":\d+/g, "");
