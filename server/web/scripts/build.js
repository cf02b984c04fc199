// Builds dist/. The same source and lock file give the same bytes.
import { build } from "esbuild";
import { appendFile, readdir, readFile } from "node:fs/promises";
import { bundle, reportBundle } from "./bundle.js";

await Promise.all([make(bundle, "dist/app.js"), make(reportBundle, "dist/report.js")]);

// Inside a page, any of these would change where the script or the style ends.
for (const file of ["dist/report.js", "dist/report.css"]) {
  const [found] = /<\/?script|<\/style|<!--/i.exec(await readFile(file, "utf8")) ?? [];
  if (found) throw new Error(`${file} holds ${found}, so it cannot be inlined`);
}

async function make(options, script) {
  const { metafile } = await build({ ...options, minify: true, metafile: true });
  const inputs = Object.keys(metafile.inputs);
  const folders = inputs.map((path) => /^node_modules\/[^/]+/.exec(path)?.[0]);
  const notices = await Promise.all([...new Set(folders)].filter(Boolean).sort().map(notice));
  await appendFile(script, `/*! Bundled libraries\n\n${notices.join("\n\n")}\n*/\n`);
}

async function notice(folder) {
  const { name, version } = JSON.parse(await readFile(`${folder}/package.json`, "utf8"));
  const file = (await readdir(folder)).find((file) => /^licen[cs]e/i.test(file));
  if (!file) throw new Error(`${name} has no licence file`);
  const text = await readFile(`${folder}/${file}`, "utf8");
  return `== ${name} ${version} ==\n\n${text.trim().replaceAll("*/", "* /")}`;
}
