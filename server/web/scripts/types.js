// Writes src/api/answers.ts from the description that the built server gives of its own API.
import { compile } from "json-schema-to-typescript";
import { writeFile } from "node:fs/promises";
import { Server } from "../test/harness/product.js";

const PREFIX = "/api/v1/";

const server = await Server.start();
const text = await (await fetch(`${server.url}/openapi.json`)).text().finally(() => server.stop());
const { paths, components } = JSON.parse(text, requireNullable);

for (const [title, schema] of Object.entries(components.schemas)) schema.title = title;
const answers = Object.entries(paths)
  .filter(([path]) => path.startsWith(PREFIX))
  .map(([path, { get, post }]) => [
    path.slice(PREFIX.length),
    (get ?? post).responses[200].content["application/json"].schema,
  ]);
const routes = {
  description: "The answer of each route.",
  properties: Object.fromEntries(answers),
  required: answers.map(([route]) => route),
  components,
};
const options = {
  additionalProperties: false,
  bannerComment: "// Made by `npm run types` from the server's Rust types. Do not edit.",
  style: { printWidth: 100 },
};
await writeFile("src/api/answers.ts", await compile(routes, "Routes", options));

/** The server sends null for an unknown value, and leaves out only fields that are never null. */
function requireNullable(_, schema) {
  // A comment beside a reference would make a second type of it.
  if (schema?.$ref) return { $ref: schema.$ref };
  const isNull = ({ type }) => [type].flat().includes("null");
  for (const [name, field] of Object.entries(schema?.type ? (schema.properties ?? {}) : {})) {
    if (isNull(field) || field.oneOf?.some(isNull)) (schema.required ??= []).push(name);
  }
  return schema;
}
