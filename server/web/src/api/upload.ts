import { apiUrl, Problem, read, send, UNREACHABLE } from "./client";
import type { Imported } from "./types";

interface Upload {
  file: File;
  service: string;
  /** When the JVM started, for a GC log with no dates. */
  started?: number;
  token: string;
  signal: AbortSignal;
  onProgress: (share: number) => void;
}

/** The browser streams the file from disk. `fetch` would too, but reports no progress. */
export async function upload({ file, service, started, token, signal, onProgress }: Upload) {
  const text = (time?: number) => (time ? new Date(time).toISOString() : undefined);
  const params = { service, start_time: text(started), modified: text(file.lastModified) };
  const request = new XMLHttpRequest();
  await new Promise((resolve) => {
    request.open("POST", apiUrl("recordings", params));
    if (token) request.setRequestHeader("authorization", `Bearer ${token}`);
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onloadend = resolve;
    signal.onabort = () => request.abort();
    request.send(file);
  });
  if (signal.aborted) throw new Error("You cancelled it.");
  if (request.status === 0) throw await whyUnanswered(file, token);
  return read(request.status, request.responseText) as Imported;
}

/** A browser reports a file that it cannot read, and a refusal in mid-upload, as a network error. */
async function whyUnanswered(file: File, token: string): Promise<Error> {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    return new Error(
      "The file has changed or moved since you chose it. If a JVM is still writing it, import a copy.",
    );
  }
  // An upload that names no service stores nothing, so it is a safe way to test the token.
  const probe = token ? send(apiUrl("recordings", {}), token, { method: "POST" }) : undefined;
  const [status = 0] = (await probe?.catch(() => undefined)) ?? [];
  return [401, 403].includes(status) ? new Problem(status, {}) : new Error(UNREACHABLE);
}

/** What went wrong, for a person, and the server's own words where they add to it. */
export function explain(error: Error): { plain: string; detail?: string } {
  if (!(error instanceof Problem)) return { plain: error.message };
  const { chunks, parameter } = error.fields;
  // The dialog says what was kept in words of its own.
  const detail = error.message.replace(/; the \d+ whole chunk.*$/, "");
  const plain = {
    400: parameter === "service" ? "That cannot be the name of a service." : undefined,
    413: "The file is past one of the server's limits.",
    422: chunks
      ? "The file is damaged or cut short."
      : "This is not a flight recording or a GC log, or it is damaged from its start.",
  }[error.status];
  if (error.status === 401) return { plain: "The server does not know that ingest token." };
  if (error.status === 403 && /token|^The server answered/.test(detail))
    return { plain: "That token may not import. It takes an ingest token, not a read token." };
  return { plain: plain ?? "The server could not store it.", detail };
}
