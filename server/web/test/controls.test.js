// No control is a dead end, and nothing that a reader needs is cut off.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import { launch, Tab } from "./harness/browser.js";
import { eventually, recording, Server } from "./harness/product.js";

const LONG_NAME = "checkout-payments-reconciliation-".repeat(3) + "worker";

describe("the controls", () => {
  let server, browser;
  const open = (test, query, options) => Tab.open(test, browser, server, query, options);
  const field = (tab, name) => tab.page.locator("#range").getByLabel(name, { exact: true });
  const OF_G1 = { from: "2024-08-07T07:08:40Z", to: "2024-08-07T07:08:52Z" };

  before(async () => {
    server = await Server.start();
    await Promise.all([
      server.agent("import", "g1", recording("jdk11-g1-datadog.jfr.gz")),
      server.agent("import", "kafka", recording("asprof-jdk17-kafka.jfr.gz")),
      server.simulate(LONG_NAME, "mixed", "3s", "--trim-interval=1s"),
    ]);
    browser = await launch();
  });
  after(() => Promise.all([browser?.close(), server?.stop()]));

  it("offer the range that has data, for a service and for a baseline", async (t) => {
    const tab = await open(t, { view: "allocations", service: "g1", ...OF_G1 });
    await tab.choose("service", "kafka");
    assert.match(await tab.page.locator(".notice").innerText(), /no data.*2023-08-03 04:53:03/);
    await tab.follow("Show the latest data");
    assert.equal((await tab.rows("Top allocators")).length, 10);

    await tab.visit({ view: "diff", service: "g1", ...OF_G1 });
    await tab.choose("base_service", "kafka");
    await tab.follow(/Use the baseline's latest data/);
    assert.match((await tab.stat("Verdict", "Baseline")).note, /^kafka2023-08-03/);
  });

  it("compare two recordings, each over its own time", async (t) => {
    const tab = await open(t, { view: "diff", ...OF_G1 });
    for (const [label, index] of [
      ["Before", 2],
      ["After", 1],
    ])
      await tab.panel("Baseline").getByLabel(label).selectOption({ index });
    await tab.follow("Compare these two");
    assert.match((await tab.stat("Verdict", "Baseline")).note, /^kafka · .*2023-08-03/);
    assert.match((await tab.stat("Verdict", "Current")).note, /^g1 · .*2024-08-07/);
    assert.equal((await tab.rows("Changes")).length, 10);
  });

  it("keep typed text across a change of zone, and an open end open", async (t) => {
    const tab = await open(t, { service: "g1", view: "instances" }, { timezoneId: "Asia/Tokyo" });
    await tab.press("t");
    await field(tab, "From").fill("07:08:45");
    await tab.follow("UTC");
    await field(tab, "From").press("Enter");
    assert.deepEqual(
      [await tab.param("from"), await tab.param("to")],
      ["2024-08-07T07:08:45Z", null],
    );
  });

  it("keep the hour that comes twice, and take a range across midnight", async (t) => {
    const range = { from: "2024-10-27T01:10:00Z", to: "2024-10-27T01:40:00Z" };
    const tab = await open(t, { view: "instances", ...range }, { timezoneId: "Europe/Berlin" });
    const bounds = async () => ({ from: await tab.param("from"), to: await tab.param("to") });
    await tab.press("t");
    await tab.press("Enter");
    assert.deepEqual(await bounds(), range);
    await tab.press("t");
    await field(tab, "From").fill("23:50");
    await tab.enter("To", "00:10");
    assert.deepEqual(await bounds(), { from: "2024-10-26T21:50:00Z", to: "2024-10-26T22:10:00Z" });
  });

  it("take keys after a choice of service, and leave Alt to the browser", async (t) => {
    const tab = await open(t, { view: "instances" });
    for (const key of ["s", "k", "5"]) await tab.press(key);
    assert.deepEqual([await tab.param("service"), await tab.param("view")], ["kafka", "gc"]);
    await tab.press("Alt+3");
    assert.equal(await tab.param("view"), "gc");
  });

  it("keep the tooltip through a refresh", async (t) => {
    const tab = await open(t, { view: "timeline", service: "g1", ...OF_G1 });
    const before = await tab.tooltip("Allocation rate", 0.5);
    const canvas = await tab.panel("Allocation rate").locator("canvas").elementHandle();
    await tab.press("r");
    await eventually(() => canvas.evaluate((canvas) => !canvas.isConnected));
    await tab.settled();
    assert.ok(await tab.page.getByRole("tooltip").isVisible());
    assert.equal(await tab.page.getByRole("tooltip").textContent(), before);
  });

  it("show no old rows under a new heading", async (t) => {
    const tab = await open(t, { view: "allocations", service: "g1" });
    const held = [];
    await tab.page.route(/group_by=class/, (route) => held.push(route));
    await tab.page.getByRole("link", { name: "Class", exact: true }).click();
    const route = await eventually(() => held[0]);
    assert.equal(await tab.panel("Top allocators").locator("tr").count(), 0);
    await route.continue();
    assert.ok("class" in (await tab.rows("Top allocators"))[0]);
  });

  it("do not say to turn on trims that are on", async (t) => {
    const tab = await open(t, { view: "memory", service: LONG_NAME, from: "now-2h", to: "now-1h" });
    assert.match(await tab.panel("Trims").innerText(), /trims? at other times/);
  });

  it("give an instance's service beside its id", async (t) => {
    const tab = await open(t, { view: "gc", from: "start", pauses_by: "instance" });
    assert.match(
      await tab.panel("Pause percentiles").locator("tbody").innerText(),
      /jvm-1-\d+\s+g1/,
    );
    assert.match(await tab.page.locator("select#instance").innerText(), /g1 · jvm-1-/);
  });

  for (const width of [1280, 375]) {
    it(`fit every view in ${width} px`, async (t) => {
      const bounds = { base_from: "2024-08-07T07:08:40.125Z", base_to: "2024-08-07T07:08:52.125Z" };
      const query = { view: "diff", from: "start", base_service: "g1", ...bounds };
      const tab = await open(t, query, { viewport: { width, height: 700 } });
      const views = await tab.page.getByRole("navigation").getByRole("link").all();
      assert.equal(views.length, 10);
      // On a phone a table scrolls sideways by itself.
      const parts = width > 375 ? "html, .table, main input, .events small" : "html";
      for (const link of [undefined, ...views]) {
        await link?.click();
        await tab.settled();
        const cut = await tab.page
          .locator(parts)
          .evaluateAll((parts) =>
            parts
              .filter((part) => part.scrollWidth > part.clientWidth)
              .map((part) => part.outerHTML.slice(0, 200)),
          );
        assert.deepEqual(cut, [], tab.page.url());
        assert.equal(await tab.page.getByRole("alert").count(), 0, tab.page.url());
      }
    });
  }
});
