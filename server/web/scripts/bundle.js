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
