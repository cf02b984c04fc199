// Starts the real binaries. Everything that is started here ends with `Server.stop`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const BIN_DIR =
  process.env.HEAPGAUGE_BIN_DIR ?? resolve(import.meta.dirname, "../../../../target/debug");

/** A file under the folder that an environment variable names. */
export function external(variable, file) {
  if (!process.env[variable]) throw new Error(`set ${variable}; docs/dashboard.md says to what`);
  return existing(join(process.env[variable], file));
}

export const recording = (name) => external("HEAPGAUGE_TEST_RECORDINGS", name);

function existing(path) {
  if (!existsSync(path)) throw new Error(`${path} is missing`);
  return path;
}

export class Server {
  #folder = mkdtempSync(join(tmpdir(), "heapgauge-web-"));
  #children = [];

  static async start(...flags) {
    const server = new Server();
    const database = `sqlite://${join(server.#folder, "data.db")}`;
    const child = server.spawn(existing(join(BIN_DIR, "heapgauge")), [
      "serve",
      "--listen=127.0.0.1:0",
      `--database=${database}`,
      ...flags,
    ]);
    const [, address] = await eventually(() => {
      if (child.exitCode !== null) throw new Error(`the server exited: ${child.log}`);
      return /address=([\d.:]+)\s/.exec(child.log);
    });
    server.url = `http://${address}`;
    return server;
  }

  spawn(program, args) {
    const child = Object.assign(spawn(program, args, { stdio: ["pipe", "ignore", "pipe"] }), {
      log: "",
    });
    child.stderr.on("data", (text) => (child.log += text));
    child.closed = once(child, "close");
    this.#children.push(child);
    return child;
  }

  /** Runs an agent until everything that it saw is stored. */
  async agent(command, service, ...args) {
    const spool = mkdtempSync(join(this.#folder, "spool-"));
    const common = [`--server=${this.url}`, `--service=${service}`, `--spool=${spool}`];
    const child = this.spawn(existing(join(BIN_DIR, "heapgauge-agent")), [
      command,
      ...common,
      ...args,
    ]);
    const [code] = await child.closed;
    if (code !== 0) throw new Error(`the agent exited with ${code}: ${child.log}`);
  }

  simulate(service, scenario, duration, ...args) {
    return this.agent(
      "simulate",
      service,
      `--scenario=${scenario}`,
      `--duration=${duration}`,
      "--seed=1",
      ...args,
    );
  }

  file(name, content) {
    writeFileSync(join(this.#folder, name), content);
    return join(this.#folder, name);
  }

  async api(query) {
    const response = await fetch(`${this.url}/api/v1/${query}`);
    if (!response.ok) throw new Error(`${query}: ${await response.text()}`);
    return response.json();
  }

  async stop() {
    for (const child of this.#children) child.kill("SIGKILL");
    await Promise.all(this.#children.map((child) => child.closed));
    rmSync(this.#folder, { recursive: true, force: true });
  }
}

/** The first truthy answer of `ask`. The deadline only turns a hang into a failure. */
export async function eventually(ask) {
  for (const deadline = Date.now() + 90_000; Date.now() < deadline; await sleep(100)) {
    const answer = await ask();
    if (answer) return answer;
  }
  throw new Error(`never true: ${ask}`);
}
