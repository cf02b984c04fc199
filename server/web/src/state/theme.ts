import { useLayoutEffect, useState } from "preact/hooks";
import { choice } from "./url";

const systemDark = matchMedia("(prefers-color-scheme: dark)");

export function theme(): "light" | "dark" {
  return choice("theme", systemDark.matches ? ["dark", "light"] : ["light", "dark"]);
}

/** Applies the theme while rendering, since charts read their colours as they mount. */
export function useTheme(): void {
  const [, setSystemDark] = useState(systemDark.matches);
  useLayoutEffect(() => {
    const update = () => setSystemDark(systemDark.matches);
    systemDark.addEventListener("change", update);
    return () => systemDark.removeEventListener("change", update);
  }, []);
  document.documentElement.dataset.theme = theme();
}
