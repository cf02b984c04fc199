// Nothing that is drawn or said may be false, at any zoom.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import { bytes } from "../src/format/units.ts";
import { launch, Tab } from "./harness/browser.js";
import { eventually, recording, Server } from "./harness/product.js";
import { manySites, shop } from "./harness/scenarios.js";

describe("a picture", () => {
  let server, browser;
  const open = (test, query, options) => Tab.open(test, browser, server, query, options);
  const lifeOf = async (service) => {
    const [{ first_seen, last_seen }] = (await server.api(`services?service=${service}`)).services;
    return [first_seen, last_seen].map(Date.parse);
  };
  const cms = (seconds) => Date.parse("2018-12-12T20:22:00Z") + seconds * 1000;

  before(async () => {
    server = await Server.start();
    await Promise.all([
      server.agent("import", "cms", recording("cms-full-gc.jfr")),
      server.agent("import", "g1", recording("jdk11-g1-datadog.jfr.gz")),
      server.simulate("chat", "leak", "6s"),
      server.simulate("queue", "handoff", "3s"),
      server.simulate("few", server.file("few.toml", manySites(10)), "2s"),
      server.simulate("many", server.file("many.toml", manySites(30)), "2s"),
    ]);
    browser = await launch();
  });
  after(() => Promise.all([browser?.close(), server?.stop()]));

  it("gives memory's change over the range itself, whatever the step", async (t) => {
    const [first] = await lifeOf("chat");
    const tab = await open(t);
    for (const to of ["now", first + 4000]) {
      await tab.visit({ view: "memory", service: "chat", from: "now-6h", to });
      const [live] = (await server.api(`counters?service=chat&name=heap_live_bytes&to=${to}`))
        .counters;
      assert.ok(live.last > live.first);
      assert.deepEqual(await tab.stat("Where the memory is", "Heap live"), {
        value: bytes(live.last),
        note: `+${bytes(live.last - live.first)} over the range`,
      });
    }
  });

  it("draws an instance's last step, even if it is its only one", async (t) => {
    const [first, last] = await lifeOf("chat");
    const [from, to] = [first - 1_900_000, first + 1_900_000];
    const tab = await open(t, { view: "timeline", service: "chat", from, to });
    // This is cut into steps of 30 s, and a last sliver with no samples is left out.
    const start = Math.floor((last - 600) / 30_000) * 30_000;
    // The mark of the instance's end can hide one of these.
    const shares = [10_000, 20_000].map((ms) => (start + ms - from) / (to - from));
    for (const [lane, colour] of [
      ["Allocation rate", "blue"],
      ["Memory", "purple"],
    ]) {
      const inks = await Promise.all(shares.map((share) => tab.ink(lane, share, colour)));
      assert.ok(inks.flat().length, lane);
    }
  });

  it("draws a pause as wide as it is long, and a stopping collection as a pause", async (t) => {
    const tab = await open(t, { view: "timeline", service: "cms", from: cms(30), to: cms(50) });
    for (const second of [48.45, 48.9, 49.45]) {
      const share = (second - 30) / 20;
      assert.match(await tab.tooltip("Every thread stopped", share), /GC pause1\.13 s/);
      assert.ok((await tab.ink("Every thread stopped", share, "red"))[0] > 0.9);
    }
    await tab.follow("GC");
    const parNew = (41.283 + 0.06 - 30) / 20;
    const inMiddleRow = async (colour) =>
      (await tab.ink("Collections", parNew, colour)).some((height) => Math.abs(height - 0.5) < 0.1);
    assert.deepEqual([await inMiddleRow("red"), await inMiddleRow("blue")], [true, false]);
  });

  it("marks an end only in a range that reaches it", async (t) => {
    const [from, last] = await lifeOf("chat");
    const tab = await open(t, { view: "timeline", service: "chat" });
    const legend = () => tab.panel("Memory").locator(".legend").innerText();
    assert.match(await legend(), /Exited/);
    await tab.visit({ view: "timeline", service: "chat", from, to: last - 2000 });
    assert.doesNotMatch(await legend(), /Exited/);
  });

  it("has no verdict against a baseline that nobody observed", async (t) => {
    const tab = await open(t, {
      view: "diff",
      service: "chat",
      base_from: "now-3h",
      base_to: "now-2h",
    });
    const text = await tab.page.locator("main").innerText();
    assert.match(text, /No data to compare.*The baseline, chat, has no allocation samples/s);
    assert.doesNotMatch(text, /∞|\bnew\b|0\/s/);
  });

  it("counts every row that changed, and names both sides", async (t) => {
    const tab = await open(t, { view: "diff", base_service: "few", service: "many" });
    const { rows } = await server.api(
      "allocations/diff?base_service=few&service=many&compare=rate&group_by=origin&limit=99",
    );
    const tally = (verdict) => rows.filter((row) => row.verdict === verdict).length;
    assert.ok(tally("more") > 10);
    assert.equal((await tab.rows("Changes")).length, 10);
    assert.deepEqual(await tab.stat("Verdict", "Rows that changed"), {
      value: `${tally("more")} up, ${tally("fewer")} down`,
      note: "of 30 rows",
    });
    assert.match((await tab.stat("Verdict", "Baseline")).note, /^few/);
    assert.match((await tab.stat("Verdict", "Current")).note, /^many/);
  });

  it("explains an interval that has no bounds", async (t) => {
    // No short run is sure to be this noisy.
    const prepare = (page) =>
      page.route(/allocations.diff/, async (route) => {
        const json = await (await route.fetch()).json();
        Object.assign(json.total.ratio, { low: 0, high: null });
        await route.fulfill({ json });
      });
    const tab = await open(t, { view: "diff", base_service: "few", service: "many" }, { prepare });
    const text = await tab.panel("Verdict").innerText();
    assert.match(text, /could be of any size/);
    assert.doesNotMatch(text, /∞/);
  });

  it("keeps a far maximum from flattening the heap, and draws it on request", async (t) => {
    const range = { from: "2024-08-07T07:08:43Z", to: "2024-08-07T07:08:50Z" };
    const tab = await open(t, { view: "memory", service: "g1", ...range });
    assert.ok(
      (await tab.ink("Managed heap", 0.67, "blue"))[0] > 0.7,
      "the heap fills before a collection",
    );
    await tab
      .panel("Managed heap")
      .getByRole("button", { name: "Maximum 5.78 GiB, above" })
      .click();
    const dashes = await Promise.all(
      [0.5, 0.503, 0.506].map((at) => tab.ink("Managed heap", at, "grey")),
    );
    assert.ok(dashes.flat().some((height) => height > 0.9));
  });

  it("does not judge reservation between two readings", async (t) => {
    const [first] = await lifeOf("queue");
    const [from, to] = [first + 1500, first + 1501];
    const [{ readings }] = (
      await server.api(`counters?service=queue&name=lock_acquisitions&from=${from}&to=${to}`)
    ).counters;
    assert.equal(readings, 0);
    const tab = await open(t, { view: "locks", service: "queue", from, to });
    assert.deepEqual(await tab.stat("Reservation", "Paying off"), {
      value: "–",
      note: "unknown: acquisitions were not read in this range",
    });
  });

  it("draws the largest of many services, not the first by name", async (t) => {
    const fleet = await Server.start();
    const [light, heavy] = [
      fleet.file("light.toml", manySites(1)),
      fleet.file("heavy.toml", shop(5)),
    ];
    await Promise.all([..."abcdefghij"].map((name) => fleet.simulate(name, light, "1s")));
    await fleet.simulate("zebra", heavy, "1s");
    const tab = await Tab.open(t, browser, fleet, { service_rows: 3 });
    t.after(() => fleet.stop());
    assert.match(await tab.panel("Allocation rate").innerText(), /zebra.*The largest 9 of 11/s);
    assert.equal((await tab.rows("Services"))[0].service, "zebra");
  });

  it("goes by the server's clock, and says when an agent's data is still due", async (t) => {
    const agent = server.startAgent("simulate", "running", "--scenario=quiet", "--duration=2m");
    await eventually(
      async () => (await server.api("services?service=running&to=now-2s")).services.length,
    );
    const fast = (page) => page.clock.setSystemTime(Date.now() + 90_000);
    const query = { service: "running", from: "now-1m", to: "now" };
    const tab = await open(t, { view: "instances", ...query }, { prepare: fast });
    assert.equal((await tab.rows("Instances"))[0].health, "Live");
    assert.equal(await tab.page.locator(".notice").count(), 0);

    agent.kill("SIGKILL");
    // Half a minute passes on the server's clock.
    const later = (page) =>
      page.route(/api/, async (route) => {
        const response = await route.fetch();
        const date = new Date(Date.now() + 30_000).toUTCString();
        await route.fulfill({ response, headers: { ...response.headers(), date } });
      });
    const fleet = await open(t, { view: "gc", from: "now-1h", to: "now" }, { prepare: later });
    assert.match(
      await fleet.page.locator(".notice").innerText(),
      /still due from 1 instance.*running/,
    );
    assert.equal((await fleet.stat("GC pauses", "Worst")).note, "so far; data is still due");
  });
});
