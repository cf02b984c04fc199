// Builds dist/. The same source and lock file give the same bytes.
import { build } from "esbuild";
import { appendFile, readdir, readFile } from "node:fs/promises";
import { bundle } from "./bundle.js";

const { metafile } = await build({ ...bundle, minify: true, metafile: true });
const folders = Object.keys(metafile.inputs).map((path) => /^node_modules\/[^/]+/.exec(path)?.[0]);
const notices = await Promise.all([...new Set(folders)].filter(Boolean).sort().map(notice));
await appendFile("dist/app.js", `/*! Bundled libraries\n\n${notices.join("\n\n")}\n*/\n`);

async function notice(folder) {
  const { name, version } = JSON.parse(await readFile(`${folder}/package.json`, "utf8"));
  const file = (await readdir(folder)).find((file) => /^licen[cs]e/i.test(file));
  if (!file) throw new Error(`${name} has no licence file`);
  const text = await readFile(`${folder}/${file}`, "utf8");
  return `== ${name} ${version} ==\n\n${text.trim().replaceAll("*/", "* /")}`;
}
