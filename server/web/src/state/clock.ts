// The data's times are the server's, and a browser's clock can be minutes off.

let skew = 0;

/** What to add to the browser's clock to get the server's. */
export const clockSkew = (): number => skew;

export const serverNow = (): number => Date.now() + skew;

/**
 * Estimates the skew from an answer's `Date` header, which the server wrote in whole seconds at
 * some time since `askedAt`. The skew changes only when the header contradicts it, or ranges would
 * shift with every answer.
 */
export function compareClocks(header: string | null, askedAt: number): void {
  const date = Date.parse(header ?? "");
  const [least, most] = [date - Date.now(), date + 1000 - askedAt];
  // Some servers and proxies renew the header only once a second.
  const isRuledOut = skew < least || skew > most + 1000;
  // The server's time is taken as the end of the header's second, so that a range up to now misses
  // none of the latest data.
  if (isRuledOut) skew = least + 1000;
}
