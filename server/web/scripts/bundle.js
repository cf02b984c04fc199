/** How the source becomes the three files that the server embeds. */
export const bundle = {
  entryPoints: { app: "src/main.tsx", index: "src/index.html" },
  loader: { ".html": "copy" },
  outdir: "dist",
  bundle: true,
  format: "esm",
  target: ["chrome123", "firefox120", "safari17.5"],
  logLevel: "warning",
};

/** The script and style that `heapgauge report --html` puts inside its page. */
export const reportBundle = {
  ...bundle,
  entryPoints: { report: "src/report/main.tsx" },
  format: "iife",
};
