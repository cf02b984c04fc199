import { readToken, reportRefusal } from "../state/token";
import type { Imported } from "./types";

export type Params = Record<string, string | number | undefined>;

const UNREACHABLE = "The server did not answer. Is it running, and can this browser reach it?";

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

async function ask(url: string, signal?: AbortSignal): Promise<readonly [number, string]> {
  const token = readToken();
  const headers = token ? { authorization: `Bearer ${token}` } : undefined;
  const [status, body] = await fetch(url, { signal, headers })
    .then(async (response) => [response.status, await response.text()] as const)
    .catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (status === 401) reportRefusal("the server does not know it.");
  if (status === 403 && token) reportRefusal("it may not read.");
  return [status, body];
}

/** The browser streams the file from disk. `fetch` would too, but reports no progress. */
export async function upload(
  file: File,
  service: string,
  token: string,
  onProgress: (share: number) => void,
): Promise<Imported> {
  const request = new XMLHttpRequest();
  await new Promise((resolve, reject) => {
    request.open("POST", apiUrl("recordings", { service }));
    if (token) request.setRequestHeader("authorization", `Bearer ${token}`);
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onload = resolve;
    request.onerror = () => reject(new Error(UNREACHABLE));
    request.send(file);
  });
  return read(request.status, request.responseText) as Imported;
}

function read(status: number, body: string): unknown {
  let answer: { detail?: string } | null;
  try {
    answer = JSON.parse(body) as typeof answer;
  } catch {
    throw new Error(`The answer (status ${status}) is not JSON. Is a proxy in the way?`);
  }
  if (status !== 200) throw new Error(answer?.detail ?? `The server answered ${status}.`);
  return answer;
}
