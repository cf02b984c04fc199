const WAYS: [string, string][] = [
  ["Watch the JVMs on a machine", "watch --all"],
  ["Import a flight recording, or drop it on this page", "import app.jfr"],
  ["Try it on the built-in runtime", "simulate"],
];

export function Welcome() {
  return (
    <section class="panel welcome">
      <h2>No data yet</h2>
      <p class="muted">Start an agent, and this page fills within seconds.</p>
      {WAYS.map(([purpose, command]) => (
        <div key={command}>
          <h3>{purpose}</h3>
          <pre>
            heapgauge-agent {command} --server {location.origin}
          </pre>
        </div>
      ))}
    </section>
  );
}
