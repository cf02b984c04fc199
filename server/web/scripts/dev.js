// Serves the page from source, rebuilt at each load, with the API of a running server.
// Usage: npm run dev -- [SERVER_URL] [PORT]
import { context } from "esbuild";
import { createServer, request } from "node:http";
import { bundle } from "./bundle.js";

const [api = "http://127.0.0.1:4780", port = "4781"] = process.argv.slice(2);
const builder = await context({ ...bundle, sourcemap: "inline", write: false });
const assets = `http://127.0.0.1:${(await builder.serve({ host: "127.0.0.1", port: 0 })).port}`;

createServer((incoming, outgoing) => {
  const { url, method, headers } = incoming;
  const target = (url.startsWith("/api/") ? api : assets) + url;
  const forwarded = request(target, { method, headers }, (answer) =>
    answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
  );
  incoming.pipe(forwarded.on("error", () => outgoing.destroy()));
}).listen(Number(port), "127.0.0.1", () => console.log(`http://127.0.0.1:${port}`));
