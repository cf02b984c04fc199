// Real troubles in watched JVMs, stored in Postgres, each followed from the overview to its code.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import { duration } from "../src/format/units.ts";
import { launch, Tab } from "./harness/browser.js";
import { eventually, recording, Server, source } from "./harness/product.js";

/** The serial collector puts no safepoint in a counted loop, so each collection waits for one to end. */
const SLOW_TO_STOP = `public class Spin {
  static volatile long sink;
  static long spin(int rounds) { long x = 1; for (int i = 0; i < rounds; i++) x = x * 31 + (x >>> 7); return x; }
  public static void main(String[] args) throws Exception {
    for (int i = 0; i < 50_000; i++) sink = spin(100);
    new Thread(() -> { while (true) sink = spin(200_000_000); }).start();
    System.out.println("ready");
    while (true) { System.gc(); Thread.sleep(300); }
  }
}`;

describe("an incident", () => {
  let server, browser;
  const open = (test, query) => Tab.open(test, browser, server, query);

  /** Watches one until its finding has all that is `wanted`, and follows that from the overview. */
  async function follow(test, name, code, wanted = "origin") {
    const found = async () =>
      (await server.api(`findings?service=${name}`)).findings.some(
        (finding) => finding.code === code && finding[wanted],
      );
    await server.watch(name, ["-Xmx64m", "Incident", name, "120"], found);
    const tab = await open(test, { service: name });
    await tab.follow(/./, tab.page.getByRole("article", { name: `${code} in ${name}` }));
    return tab;
  }

  before(async () => {
    [server, browser] = await Promise.all([Server.onPostgres(), launch()]);
    server.compile(
      source("system/workloads/Incident.java"),
      server.file("Spin.java", SLOW_TO_STOP),
    );
  });
  after(() => Promise.all([browser?.close(), server?.stop()]));

  it("of a monitor shows the code that holds it, and not only its victim", async (t) => {
    const tab = await follow(t, "monitor", "lock_contention", "holder");
    assert.match(await tab.panel("Finding").textContent(), /HolderIncident.refreshRates:\d+/);
    assert.match((await tab.rows("Costliest locks"))[0]["origin line"], /^Incident.quote:\d+$/);
    assert.match((await tab.rows("Lock holders"))[0]["origin line"], /^Incident.refreshRates:\d+$/);
    await tab.follow(/refreshRates/, tab.panel("Lock holders"));
    assert.match(await tab.panel("Lock holders").locator("pre").innerText(), /Incident.beneath/);
  });

  it("of a pool shows the code that waits for it", async (t) => {
    const tab = await follow(t, "semaphore", "pool_exhausted");
    assert.ok(await tab.isInSight("Pool waits"));
    assert.match((await tab.rows("Pool waits"))[0]["origin line"], /^Incident.callPartner:\d+$/);
  });

  it("of a deadlock shows each thread, whom it waits for, and its stack", async (t) => {
    const tab = await follow(t, "deadlock", "deadlock");
    assert.ok(await tab.isInSight("Deadlocks"));
    const threads = await tab.panel("Deadlocks").locator("li").allInnerTexts();
    assert.ok(threads.length >= 2);
    for (const text of threads) assert.match(text, /Waits for\s+pool-.*Incident.transfer:\d+/s);
  });

  it("of explicit collections opens on the line that asks for them", async (t) => {
    const tab = await follow(t, "explicit-gc", "explicit_gc");
    assert.match((await tab.rows("Pause percentiles"))[0]["origin line"], /^Incident.cleanUp:\d+$/);
    await tab.follow(/Incident.cleanUp/, tab.panel("Pause percentiles"));
    assert.equal((await tab.rows("Pause percentiles"))[0].cause, "System.gc()");
  });

  it("of a full heap shows the heap, and how the instance ended", async (t) => {
    await server.watch("full", [
      "-Xmx32m",
      "-XX:+ExitOnOutOfMemoryError",
      "Incident",
      "out-of-memory",
      "60",
    ]);
    const tab = await open(t, { service: "full" });
    assert.equal((await tab.rows("Services"))[0].health, "Ran out of memory");
    await tab.follow(/./, tab.page.getByRole("article", { name: "heap_exhausted in full" }));
    assert.ok(await tab.isInSight("Managed heap"));
  });

  it("of a thread that is slow to stop lists that time, and not the short pause", async (t) => {
    const slowest = async () => {
      const { events } = await server.api("events?service=spin&kind=pause&limit=1000");
      return events.find(
        (event) => event.time_to_safepoint_ns > Math.max(2 * event.duration_ns, 5e7),
      );
    };
    await server.watch("spin", ["-Xmx64m", "-XX:+UseSerialGC", "Spin"], slowest);
    const { time, time_to_safepoint_ns } = await slowest();
    // Four seconds are cut into steps of 20 ms, and this is the middle of the event's.
    const middle = Math.floor(Date.parse(time) / 20) * 20 + 10;
    const tab = await open(t, {
      view: "timeline",
      service: "spin",
      from: middle - 2000,
      to: middle + 2000,
    });
    await tab.click("Every thread stopped", 0.5);
    const listed = await tab.panel("Events").locator("summary").first().innerText();
    assert.ok(
      listed.includes(duration(time_to_safepoint_ns)) && listed.includes("Time to safepoint"),
      listed,
    );
  });

  it("whose single waits have expired still has their sums, and says so", async (t) => {
    const brief = await Server.onPostgres("--raw-retention=1s");
    await brief.agent("import", "old", recording("jdk17ea-g1-monitors.jfr"));
    await eventually(async () => (await brief.api("locks")).resolution_ms === 60_000);
    const to = Date.parse((await brief.api("locks")).to);
    const { total } = await brief.api(`locks?from=${to - 60_000}`);
    const tab = await Tab.open(t, browser, brief, { view: "timeline", from: to - 900_000, to });
    t.after(() => brief.stop());
    const tooltip = await tab.tooltip("One thread waited", 14.5 / 15);
    assert.ok(total.count > 0 && tooltip.includes(duration(total.max_ns)), tooltip);
    await tab.click("One thread waited", 14.5 / 15);
    const listed = await tab.panel("Events").innerText();
    assert.match(listed, /Single lock waits have expired/);
    assert.equal(await tab.panel("Events").locator("li", { hasText: /pause/i }).count(), 0);
  });
});
