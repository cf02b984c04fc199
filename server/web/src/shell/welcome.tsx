import { readToken } from "../state/token";

const WAYS: [string, string][] = [
  ["Watch the JVMs on a machine", "watch --all"],
  ["Import a flight recording or a GC log, or drop it on this page", "import app.jfr"],
  ["Try it on the built-in runtime", "simulate"],
];

export function Welcome() {
  // A server that wants a token to read wants one to write.
  const token = readToken() ? " --token-file ingest.token" : "";
  return (
    <section class="panel welcome">
      <h2>No data yet</h2>
      <p class="muted">Start an agent, and this page fills within seconds.</p>
      {WAYS.map(([purpose, command]) => (
        <div key={command}>
          <h3>{purpose}</h3>
          <pre>
            heapgauge-agent {command} --server {location.origin}
            {token}
          </pre>
        </div>
      ))}
      {token && (
        <p class="muted">
          <code>ingest.token</code> is a file that holds one of this server's ingest tokens.
        </p>
      )}
    </section>
  );
}
