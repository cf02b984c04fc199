import { useLayoutEffect, useState } from "preact/hooks";

// Not a cookie, which would also go to every other port of this host.
const KEY = "heapgauge.token";

/** What the server takes for a token, with any spaces that were pasted around it. */
export const TOKEN_PATTERN = String.raw`\s*[!-~]+\s*`;

/** The server wants a token. `cause` is why it refused the one that it was given. */
export interface Refusal {
  cause?: string;
}

let onRefusal: ((cause?: string) => void) | undefined;

export const readToken = (): string | null => localStorage.getItem(KEY);

/** Starts the page again, so that nothing stays from under the last token. */
export function setReadToken(token: string | null): void {
  if (token) localStorage.setItem(KEY, token);
  else localStorage.removeItem(KEY);
  location.reload();
}

/** A token that has stopped working is not kept. */
export function reportRefusal(cause?: string): void {
  if (cause) localStorage.removeItem(KEY);
  onRefusal?.(cause);
}

/** Set once the server has refused a query. Signing in or out in another tab holds here too. */
export function useRefusal(): Refusal | undefined {
  const [refusal, setRefusal] = useState<Refusal>();
  useLayoutEffect(() => {
    onRefusal = (cause) => setRefusal((earlier) => ({ cause: earlier?.cause ?? cause }));
    const follow = ({ key }: StorageEvent) => (key === KEY || key === null) && location.reload();
    addEventListener("storage", follow);
    return () => removeEventListener("storage", follow);
  }, []);
  return refusal;
}
