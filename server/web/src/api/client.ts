import { compareClocks } from "../state/clock";
import { readToken, reportRefusal } from "../state/token";

export type Params = Record<string, string | number | undefined>;

/** An answer that says what was wrong with the request, or with the server. */
export class Problem extends Error {
  constructor(
    readonly status: number,
    readonly fields: { detail?: string; parameter?: string; chunks?: number },
  ) {
    super(fields.detail ?? `The server answered ${status}.`);
  }
}

export const UNREACHABLE =
  "The server did not answer. Is it running, and can this browser reach it?";

let inFlight = 0;

export const isBusy = (): boolean => inFlight > 0;

/** Relative, so that the page works behind a path prefix. */
export function apiUrl(route: string, params: Params): string {
  const given = Object.entries(params).filter(([, value]) => value !== undefined && value !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return `api/v1/${route}?${query}`;
}

export async function get(url: string, signal: AbortSignal): Promise<unknown> {
  inFlight++;
  try {
    return read(...(await ask(url, signal)));
  } finally {
    inFlight--;
  }
}

/** Saves an answer as a file. A plain link would not carry the token. */
export async function download(url: string, name: string): Promise<void> {
  const [status, body] = await ask(url);
  if (status !== 200) read(status, body);
  const href = URL.createObjectURL(new Blob([body]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** Why the server would not let this token read, if it would not. */
export async function refusalOf(token: string): Promise<string | undefined> {
  const [status] = await send(apiUrl("instances", { limit: 1 }), token);
  return REFUSALS[status];
}

const REFUSALS: Record<number, string> = {
  401: "the server does not know it.",
  403: "it may not read.",
};

async function ask(url: string, signal?: AbortSignal): Promise<readonly [number, string]> {
  const token = readToken();
  const [status, body] = await send(url, token, { signal });
  const refusal = token || status === 401 ? REFUSALS[status] : undefined;
  if (refusal) reportRefusal(token ? refusal : undefined);
  return [status, body];
}

export async function send(url: string, token: string | null, init?: RequestInit) {
  const headers = token ? { authorization: `Bearer ${token}` } : undefined;
  const askedAt = Date.now();
  try {
    const response = await fetch(url, { ...init, headers });
    compareClocks(response.headers.get("date"), askedAt);
    return [response.status, await response.text()] as const;
  } catch {
    throw new Error(UNREACHABLE);
  }
}

export function read(status: number, body: string): unknown {
  let answer: object | null;
  try {
    answer = JSON.parse(body) as typeof answer;
  } catch {
    throw new Error(`The answer (status ${status}) is not JSON. Is a proxy in the way?`);
  }
  if (status !== 200) throw new Problem(status, answer ?? {});
  return answer;
}
