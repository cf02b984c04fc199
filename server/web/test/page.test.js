// What holds in every view: the address, keys, refresh, failures and users' text.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, describe, it } from "node:test";
import { launch, Tab } from "./harness/browser.js";
import { eventually, recording, Server } from "./harness/product.js";
import { namedAll } from "./harness/scenarios.js";

const MARKUP = '<img src=x onerror="alert(1)">';

describe("the page", () => {
  let server, browser;
  const open = (test, query, options) => Tab.open(test, browser, server, query, options);

  before(async () => {
    server = await Server.start();
    await Promise.all([
      server.agent("import", "big", recording("samples-only.jfr")),
      server.agent("import", "g1", recording("jdk9-v10-g1.jfr")),
      server.simulate(
        MARKUP,
        server.file("names.toml", namedAll(MARKUP)),
        "2s",
        `--label=note=${MARKUP}`,
      ),
    ]);
    browser = await launch();
  });
  after(() => Promise.all([browser?.close(), server?.stop()]));

  it("says what was not recorded, and shows no zero for it", async (t) => {
    const other = await Server.start();
    await other.agent("import", "kafka", recording("asprof-jdk17-kafka.jfr.gz"));
    const tab = await Tab.open(t, browser, other, { view: "gc" });
    t.after(() => other.stop());
    assert.equal((await tab.stat("GC pauses", "Pauses")).value, "Not recorded");
    assert.match(await tab.panel("GC pauses").getByRole("note").innerText(), /JFR\.start/);
    for (const panel of ["Pause heatmap", "Worst pauses", "Minimum mutator utilisation", "Cycles"])
      assert.match(await tab.panel(panel).locator(".empty").innerText(), /^Not recorded/, panel);
    await tab.follow("Timeline");
    assert.equal(
      await tab.panel("Every thread stopped").locator(".idle").innerText(),
      "Not recorded",
    );
    await tab.follow("Overview");
    assert.match(
      await tab.panel("Findings").getByRole("note").innerText(),
      /GC pauses.* not recorded/,
    );

    await tab.visit({ view: "diff" });
    await tab.follow("The range before → this one");
    assert.match(await tab.panel("Verdict").innerText(), /No data to compare/);
  });

  it("says what to run while it is empty, and fills by itself", async (t) => {
    const empty = await Server.start();
    const { page } = await Tab.open(t, browser, empty, { refresh: "2s" });
    t.after(() => empty.stop());
    await page.getByText(`heapgauge-agent watch --all --server ${empty.url}`).waitFor();
    await empty.agent("import", "arrival", recording("cms-full-gc.jfr"));
    await page.getByRole("link", { name: "arrival" }).waitFor();
  });

  it("zooms by dragging, and keeps the view in the address", async (t) => {
    const [from, to] = ["2021-12-27T13:32:40Z", "2021-12-27T13:34:00Z"];
    const tab = await open(t, { view: "timeline", service: "big", from, to });
    await tab.page.mouse.move(...(await tab.point("Allocation rate", 0.25)));
    await tab.page.mouse.down();
    await tab.page.mouse.move(...(await tab.point("Allocation rate", 0.5)), { steps: 3 });
    await tab.page.mouse.up();
    for (const [name, expected] of [
      ["from", "2021-12-27T13:33:00Z"],
      ["to", "2021-12-27T13:33:20Z"],
    ]) {
      assert.ok(Math.abs(Date.parse(await tab.param(name)) - Date.parse(expected)) < 300, name);
    }
    assert.equal(await tab.param("events_from"), null, "a drag is not a click");

    await tab.press("3");
    await tab.follow("Thread");
    const before = await tab.rows("Top allocators");
    await tab.page.reload();
    await tab.settled();
    assert.deepEqual(await tab.rows("Top allocators"), before);
    for (let i = 0; i < 3; i++) await tab.page.goBack();
    assert.deepEqual([await tab.param("view"), await tab.param("from")], ["timeline", from]);
  });

  it("works from the keyboard", async (t) => {
    const query = { service: "g1", from: "2018-04-26T12:10:30Z", to: "2018-04-26T12:10:34Z" };
    const tab = await open(t, query, { colorScheme: "dark", timezoneId: "America/New_York" });
    const range = () => tab.page.locator("button.range").innerText();
    const background = () =>
      tab.page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    assert.match(await range(), /08:10:30 to 08:10:34\s+EDT/);
    assert.equal(await background(), "rgb(15, 18, 24)");
    for (const key of ["d", "2", "]", "-"]) await tab.press(key);
    assert.equal(await background(), "rgb(244, 245, 248)");
    assert.match(await range(), /08:10:30 to 08:10:38/);

    await tab.panel("Every thread stopped").getByRole("img").focus();
    for (const key of ["ArrowRight", "Shift+ArrowRight", "Enter"]) await tab.press(key);
    assert.equal(await tab.param("events_from"), "2018-04-26T12:10:30.500Z");

    await tab.press("t");
    await tab.follow("UTC");
    assert.match(await range(), /12:10:30 to 12:10:38\s+UTC/);
    assert.equal(
      await tab.page.getByLabel("From", { exact: true }).inputValue(),
      "2018-04-26 12:10:30",
    );
    await tab.enter("From", " 12:10 ");
    assert.equal(await tab.param("from"), "2018-04-26T12:10:00Z");
  });

  it("searches and zooms a flame graph of 20,000 frames", async (t) => {
    const { nodes } = await server.api("flamegraph?service=big");
    assert.ok(nodes.length >= 20_000);
    const tab = await open(t, { view: "allocations", service: "big" });
    const [panel, name] = [tab.panel("Flame graph"), "java.io.BufferedReader.<init>"];
    const status = () => panel.locator(".flame-status").innerText();
    await tab.press("/");
    await tab.page.keyboard.insertText("bufferedreader.<INIT>");
    const matching = nodes.filter((node) => node.name.endsWith("BufferedReader.<init>"));
    assert.match(await status(), new RegExp(`${matching.length} frames match`));

    await panel.locator("[data-search=match]").first().click();
    assert.ok((await status()).includes(name));
    await tab.page.reload();
    await tab.settled();
    assert.ok((await status()).includes(name), "the zoom is in the address");
    await panel.getByRole("application").press("ArrowUp");
    assert.ok(!(await status()).includes(name));
    await tab.press("Escape");
    assert.equal(await tab.param("zoom"), null);

    await panel.locator(".rest", { hasText: "thinner callees" }).first().click();
    assert.match(await status(), /Reset zoom.*thinner callees/);
  });

  it("keeps names as text", async (t) => {
    const visits = [
      { view: "overview" },
      { view: "timeline" },
      { view: "instances" },
      { view: "diff", base_service: MARKUP },
      { view: "locks", locks_by: "thread" },
      { view: "allocations", group_by: "class" },
    ];
    const tab = await open(t, { service: MARKUP, view: "memory" });
    for (const visit of visits) {
      await tab.visit({ service: MARKUP, ...visit });
      assert.ok((await tab.page.locator(".view").first().innerText()).includes(MARKUP), visit.view);
      assert.equal(await tab.page.locator("img").count(), 0, visit.view);
    }
    await tab.page.locator(".frame").last().hover();
    assert.ok((await tab.page.getByRole("tooltip").innerText()).includes(MARKUP));
    const dialog = await tab.import(`${MARKUP}.jfr`, readFileSync(recording("cms-full-gc.jfr")));
    await dialog.getByRole("status").waitFor();
    assert.ok((await dialog.innerText()).includes(`${MARKUP}.jfr`));
    assert.equal(await tab.page.locator("img").count(), 0);
  });

  it("shows a slow query as slow, and a failed one as failed", async (t) => {
    const tab = await open(t, { service: "g1", view: "instances" });
    const held = [];
    await tab.page.route(/flamegraph/, (route) =>
      held.push(route) > 1 ? route.continue() : undefined,
    );
    await tab.page.keyboard.press("3");
    const panel = tab.panel("Flame graph");
    await panel.getByText("Still waiting for the server").waitFor();
    await (await eventually(() => held[0])).abort();
    assert.match(
      await panel.getByRole("alert").innerText(),
      /This query failed. The server did not answer/,
    );
    tab.expectRefusal("ERR_FAILED");
    await panel.getByRole("button", { name: "Try again" }).click();
    await panel.locator(".frame").first().waitFor();
  });

  it("names the cause of a bad selector, time or address", async (t) => {
    const tab = await open(t, { service: "g1", view: "instances" });
    await tab.enter("Labels", '{region="eu');
    assert.match(await tab.page.getByRole("alert").innerText(), /selector/);
    assert.equal(await tab.page.getByRole("button", { name: "Try again" }).count(), 0);
    await tab.follow("Clear selector");
    assert.equal((await tab.rows("Instances")).length, 1);
    tab.expectRefusal("400");
    await tab.enter("Labels", 'region="nowhere"');
    await tab.page.getByText("No instance matches").waitFor();

    await tab.page.locator("button.range").click();
    await tab.enter("From", "yesterday");
    assert.match(await tab.page.getByRole("alert").innerText(), /"yesterday" is not a time/);
    const { page } = await open(t, { from: "now", to: "now-1h" });
    assert.match(await page.getByRole("alert").innerText(), /must start before it ends/);
  });

  it("starts a paged list again when its filter changes", async (t) => {
    const { next_cursor } = await server.api("instances?limit=1");
    const tab = await open(t, { view: "instances", cursor: next_cursor });
    await tab.choose("service", "big");
    assert.equal(await tab.param("cursor"), null);
  });

  it("works behind a path prefix", async (t) => {
    const paths = [];
    const prepare = (page) =>
      page.route("**", async (route) => {
        const url = route.request().url();
        paths.push(new URL(url).pathname);
        await route.fulfill({
          response: await route.fetch({ url: url.replace("/tools/gauge", "") }),
        });
      });
    const tab = await Tab.open(
      t,
      browser,
      { url: `${server.url}/tools/gauge` },
      { service: "big" },
      { prepare },
    );
    await tab.follow(/./, tab.page.getByRole("article").first());
    assert.equal(new URL(tab.page.url()).pathname, "/tools/gauge/");
    assert.ok(paths.includes("/tools/gauge/api/v1/findings"));
  });
});
