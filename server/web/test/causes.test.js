// From a number to its cause, in a real recording and in the demo's service with deep stacks.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, describe, it } from "node:test";
import { launch, Tab } from "./harness/browser.js";
import { recording, Server, source } from "./harness/product.js";

const ORDERS = "cli/src/demo/orders.toml";
const LABEL = "com.acme.orders.Orders.label";

describe("a number's cause", () => {
  let server, browser;
  const open = (test, query, options) => Tab.open(test, browser, server, query, options);
  const frame = (tab, name) => tab.page.locator(`.frame[name="${name}"]`);
  const depthOf = async (tab, name) => {
    const [root, box] = await Promise.all(
      ["total", name].map((name) => frame(tab, name).first().boundingBox()),
    );
    return Math.round((box.y - root.y) / 19);
  };
  const lineOf = (text) =>
    readFileSync(source(ORDERS), "utf8")
      .split("\n")
      .findIndex((line) => line.includes(text)) + 1;

  before(async () => {
    server = await Server.start();
    await Promise.all([
      server.agent("import", "kafka", recording("asprof-jdk17-kafka.jfr.gz")),
      server.agent("import", "cms", recording("cms-full-gc.jfr")),
      server.simulate("orders", source(ORDERS), "4s"),
    ]);
    await server.simulate("indexer", "overload", "2s");
    browser = await launch();
  });
  after(() => Promise.all([browser?.close(), server?.stop()]));

  it("leads from a class to the lines that allocate it, by a chip in the address", async (t) => {
    const tab = await open(t, { view: "allocations", service: "kafka", metric: "bytes" });
    const whole = await tab.stat("Allocated", "Bytes");
    await tab.follow("Class");
    await tab.follow("byte[]");
    await tab.page.reload();
    await tab.settled();
    assert.deepEqual(await tab.chips(), ["byte[]"]);
    const { rows } = await server.api(
      "allocations?service=kafka&class=byte[]&group_by=origin_line&sort=bytes&limit=10",
    );
    assert.deepEqual(
      (await tab.rows("Top allocators")).map((row) => row["origin line"]),
      rows.map(({ key }) => key),
    );
    assert.notDeepEqual(await tab.stat("Allocated", "Bytes"), whole);

    await tab.follow("Locks");
    assert.deepEqual(await tab.chips(), [], "an allocated class is no class of lock");
    await tab.page.goBack();
    await tab.follow("Remove the class filter");
    assert.deepEqual([await tab.chips(), await tab.stat("Allocated", "Bytes")], [[], whole]);
  });

  it("narrows by the row of every table that has a filter", async (t) => {
    const tab = await open(t);
    const ofCode = ["origin_line", "class", "site", "line", "thread"];
    const tables = [
      [{ view: "allocations" }, "Top allocators", "group_by", ["origin", ...ofCode]],
      [{ view: "diff", base_service: "orders" }, "Changes", "group_by", ["origin", "class"]],
      [{ view: "locks" }, "Costliest locks", "locks_by", [...ofCode, "holder"]],
      [{ view: "gc", service: "cms" }, "Pause percentiles", "pauses_by", ["cause", "name"]],
      [{ view: "gc", service: "indexer" }, "Allocation stalls", "stalls_by", ["thread"]],
    ];
    for (const [query, panel, name, groups] of tables) {
      for (const group of groups) {
        await tab.visit({ service: "orders", ...query, [name]: group });
        const key = await tab.panel(panel).locator("td a").first().textContent();
        await tab.follow(/./, tab.panel(panel).locator("tbody"));
        assert.deepEqual(await tab.chips(), [key], group);
        assert.ok(await tab.panel(panel).locator("tbody tr").count(), group);
        assert.equal(await tab.page.getByRole("alert").count(), 0, group);
      }
    }
  });

  it("leads with the application's line, and opens it on its callers and callees", async (t) => {
    const tab = await open(t, { view: "allocations", service: "orders" });
    const line = lineOf('call = "java.lang.String.format"');
    const top = tab.panel("Top allocators").locator("td").first();
    assert.ok((await top.textContent()).startsWith(`${LABEL}:${line}through String.format`));
    await tab.follow(/./, top);
    const calls = (name) => tab.rows(tab.panel("Callers and callees").getByRole("group", { name }));
    const brief = (rows) =>
      rows.map((row) => [row["at line"], row.caller ?? row.callee, row.share]);
    const caller = "com.acme.orders.OrderController.list";
    assert.deepEqual(brief(await calls("Callers")), [
      [undefined, `${caller}:${lineOf(`call = "${LABEL}"`)}`, "100%"],
    ]);
    assert.deepEqual(brief(await calls("Callees")), [
      [String(line), "java.lang.String.format", "100%"],
    ]);

    await tab.follow("All stacks through it");
    assert.deepEqual(await tab.chips(), [LABEL]);
    await tab.follow("Remove the frame filter");
    await frame(tab, caller).click();
    await tab.follow(/with its callers and callees/);
    assert.ok(await tab.isInSight("Callers and callees"));
    assert.equal((await calls("Callees")).length, 4);
  });

  it("colours by tier, folds libraries, inverts, and takes the reader's packages", async (t) => {
    const tab = await open(t, { view: "allocations", service: "orders" });
    const valve = "org.apache.catalina.core.StandardHostValve.invoke";
    const fill = (name) => frame(tab, name).first().locator("rect").getAttribute("fill");
    assert.match(await fill(LABEL), /^hsl/);
    assert.deepEqual(
      [await fill(valve), await fill("java.lang.Thread.run")],
      ["var(--frame-library)", "var(--frame)"],
    );
    assert.ok((await depthOf(tab, LABEL)) > 15);
    await tab.follow("Fold libraries");
    assert.equal(await depthOf(tab, LABEL), 3);
    await tab.follow("Fold libraries");
    await tab.follow("Invert");
    assert.equal(await depthOf(tab, "java.util.Formatter.parse"), 1);

    await tab.enter("Your packages", " org.apache.catalina.*, org.example ");
    assert.match(await fill(valve), /^hsl/);
    assert.match((await tab.rows("Top allocators"))[0]["origin line"], /^org.apache.catalina/);
    await tab.follow("Locks");
    assert.match((await tab.rows("Costliest locks"))[0]["origin line"], /^org.apache.catalina/);
  });

  it("lands a finding on its evidence, from the overview or from its link", async (t) => {
    const tab = await open(t, { service: "indexer" });
    await tab.follow(/./, tab.page.getByRole("article", { name: "allocation_stalls in indexer" }));
    assert.match(await tab.panel("Finding").innerText(), /free memory/);
    assert.ok(await tab.isInSight("Allocation stalls"));
    await tab.follow(/./, tab.panel("Finding").locator(".blamed"));
    assert.equal(await tab.param("view"), "allocations");
    assert.ok((await tab.rows("Top allocators")).length > 0);

    const { findings } = await server.api("findings?service=orders");
    await tab.page.goto(server.url + findings.find(({ code }) => code === "lock_contention").link);
    await tab.settled();
    assert.ok(await tab.isInSight("Costliest locks"));
    await tab.follow(/Rates.convert/, tab.panel("Finding").locator(".blamed"));
    assert.match((await tab.chips())[0], /^com.acme.rates.Rates.convert:\d+$/);
  });

  it("charts a counter whose row is clicked", async (t) => {
    const tab = await open(t, { view: "memory", service: "orders" });
    await tab.follow("lock_acquisitions");
    assert.match(await tab.tooltip("Gauges and counters", 0.5), /lock_acquisitions \w+/);
  });

  it("opens GC on causes, and lists the pauses of a cell or a bar that is clicked", async (t) => {
    const range = { from: "2018-12-12T20:22:48.5Z", to: "2018-12-12T20:22:49.4Z" };
    const tab = await open(t, { view: "gc", service: "cms", ...range });
    assert.equal((await tab.rows("Pause percentiles"))[0].cause, "Allocation Failure");
    assert.ok(await tab.isInSight("Pause percentiles"));
    await tab.click("Pause heatmap", 0.5);
    assert.equal(await tab.param("kind"), "pause");
    await tab.choose("kind", "cycle");
    await tab.click("Every thread stopped", 0.2);
    assert.match(await tab.panel("Events").locator("li").first().innerText(), /1\.13 s/);
    assert.equal(await tab.param("kind"), "pause");
  });
});
