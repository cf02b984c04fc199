import { useLayoutEffect, useState } from "preact/hooks";

// Not a cookie, which would also go to every other port of this host.
const KEY = "heapgauge.token";

/** What the server takes for a token, with any spaces that were pasted around it. */
export const TOKEN_PATTERN = String.raw`\s*[!-~]+\s*`;

let onRefusal: ((cause: string) => void) | undefined;

export const readToken = (): string | null => localStorage.getItem(KEY);

/** Starts the page again, so that nothing stays from under the last token. */
export function setReadToken(token: string | null): void {
  if (token) localStorage.setItem(KEY, token);
  else localStorage.removeItem(KEY);
  location.reload();
}

export const reportRefusal = (cause: string): void => onRefusal?.(cause);

/** Why the server refused a query, once it has. */
export function useRefusal(): string | undefined {
  const [cause, setCause] = useState<string>();
  useLayoutEffect(() => void (onRefusal = setCause), []);
  return cause;
}
