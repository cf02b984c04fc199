// Starts the real binaries. Everything that is started here ends with `Server.stop`.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const BIN_DIR =
  process.env.HEAPGAUGE_BIN_DIR ?? resolve(import.meta.dirname, "../../../../target/debug");

function required(variable) {
  if (!process.env[variable]) throw new Error(`set ${variable}; CONTRIBUTING.md says to what`);
  return process.env[variable];
}

/** A file under the folder that an environment variable names. */
export const external = (variable, file) => existing(join(required(variable), file));

/** A file of this repository. */
export const source = (path) => existing(resolve(import.meta.dirname, "../../../..", path));

export const binary = (name) => existing(join(BIN_DIR, name));

export const recording = (name) => external("HEAPGAUGE_TEST_RECORDINGS", name);

export const gcLog = (name) => external("HEAPGAUGE_TEST_GC_LOGS", name);

function existing(path) {
  if (!existsSync(path)) throw new Error(`${path} is missing`);
  return path;
}

/** A test that fails in one of its hooks skips the rest, and must still leave nothing running. */
const unstopped = new Set();
process.on("exit", () => unstopped.forEach((server) => server.abandon()));

export class Server {
  #folder = mkdtempSync(join(tmpdir(), "heapgauge-web-"));
  #children = [];

  #dropDatabase = () => {};

  static start(...flags) {
    const server = new Server();
    return server.#serve(`sqlite://${join(server.#folder, "data.db")}`, flags);
  }

  /** The same, on a database of its own in a running Postgres. */
  static onPostgres(...flags) {
    const [server, cluster] = [new Server(), required("HEAPGAUGE_TEST_POSTGRES")];
    const name = `web_${process.pid}_${Date.now()}`;
    const run = (sql) => execFileSync("psql", [`${cluster}/postgres`, "--quiet", "--command", sql]);
    run(`CREATE DATABASE ${name}`);
    server.#dropDatabase = () => run(`DROP DATABASE ${name} WITH (FORCE)`);
    return server.#serve(`${cluster}/${name}`, flags);
  }

  async #serve(database, flags) {
    const child = this.spawn(binary("heapgauge"), [
      "serve",
      "--listen=127.0.0.1:0",
      `--database=${database}`,
      ...flags,
    ]);
    const [, address] = await eventually(() => {
      if (child.exitCode !== null) throw new Error(`the server exited: ${child.log}`);
      return /address=([\d.:]+)\s/.exec(child.log);
    });
    this.url = `http://${address}`;
    return this;
  }

  spawn(program, args) {
    const child = Object.assign(spawn(program, args, { stdio: "pipe" }), {
      log: "",
    });
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (text) => (child.log += text));
    child.closed = once(child, "close");
    unstopped.add(this);
    this.#children.push(child);
    return child;
  }

  startAgent(command, service, ...args) {
    const spool = mkdtempSync(join(this.#folder, "spool-"));
    const common = [`--server=${this.url}`, `--service=${service}`, `--spool=${spool}`];
    return this.spawn(binary("heapgauge-agent"), [command, ...common, ...args]);
  }

  /** Runs an agent until everything that it saw is stored. */
  async agent(...args) {
    const child = this.startAgent(...args);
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

  /** Compiles Java sources for `watch`. */
  compile(...files) {
    execFileSync(external("HEAPGAUGE_TEST_JDK17", "bin/javac"), ["-d", this.#folder, ...files]);
  }

  /** Runs a JVM to its end with a flight recording, and gives the file. */
  async record(options, args) {
    const file = join(mkdtempSync(join(this.#folder, "recording-")), "app.jfr");
    const flag = `-XX:StartFlightRecording=${options},filename=${file}`;
    const java = external("HEAPGAUGE_TEST_JDK17", "bin/java");
    const jvm = this.spawn(java, [flag, "-cp", this.#folder, ...args]);
    await jvm.closed;
    if (jvm.exitCode !== 0) throw new Error(`the JVM exited with ${jvm.exitCode}: ${jvm.log}`);
    return file;
  }

  /** Watches a JVM until `isEnough` says so and it is killed, or else until it ends. */
  async watch(service, args, isEnough) {
    const java = external("HEAPGAUGE_TEST_JDK17", "bin/java");
    const jvm = this.spawn(java, ["-cp", this.#folder, ...args]);
    await eventually(() => jvm.log.includes("ready"));
    const killing = isEnough && eventually(isEnough).finally(() => jvm.kill("SIGKILL"));
    await Promise.all([this.agent("watch", service, `--pid=${jvm.pid}`), killing]);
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
    this.abandon();
  }

  /** Cleans up without waiting. */
  abandon() {
    unstopped.delete(this);
    for (const child of this.#children) child.kill("SIGKILL");
    this.#dropDatabase();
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
