// The charts inside the one file that `heapgauge report --html` writes.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { after, before, describe, it } from "node:test";
import { pathToFileURL } from "node:url";
import { launch, Tab } from "./harness/browser.js";
import { binary, recording } from "./harness/product.js";

describe("an HTML report", () => {
  const folder = mkdtempSync(join(tmpdir(), "heapgauge-report-"));
  let browser;

  async function open(test, name, options) {
    const file = join(folder, `${basename(name)}.html`);
    execFileSync(binary("heapgauge"), ["report", "--html", file, recording(name)], {
      stdio: "pipe",
    });
    const url = pathToFileURL(file).href;
    const tab = await Tab.blank(test, browser, { url }, options);
    await tab.page.goto(url);
    return tab;
  }

  before(async () => (browser = await launch()));
  after(async () => {
    await browser?.close();
    rmSync(folder, { recursive: true });
  });

  it("has a flame graph to zoom and search, of each metric that was recorded", async (t) => {
    const tab = await open(t, "jdk17ea-g1-monitors.jfr");
    const graph = tab.panel("Flame graph");
    const status = () => graph.getByRole("status").innerText();
    await graph.getByRole("button", { name: "Lock waits" }).click();
    await graph.locator(".frame").first().hover();
    assert.match(
      await tab.page.getByRole("tooltip").innerText(),
      /With callees\s+[\d.]+ (ms|s|min)/,
    );
    await graph.getByRole("searchbox").fill("thread.run");
    assert.match(await status(), /match/);
    await graph.locator("[data-search=match]").first().click();
    assert.match(await status(), /Reset zoom.*Thread\.run/i);
    await graph.getByRole("button", { name: "Reset zoom" }).click();
    assert.doesNotMatch(await status(), /Reset zoom/);
  });

  for (const [name, offered, chosen, facts] of [
    ["cpu-alloc-lock-jdk25", /^Objects,Bytes,.*CPU time$/, "CPU time", /1\.45 s .*0\.12 cores/s],
    ["nativemem-jdk25", /^Native bytes$/, "Native bytes", /^(?!.*Rate).*50\.4 MiB/s],
  ]) {
    it(`offers ${chosen} in its own unit, and no metric that is empty`, async (t) => {
      const tab = await open(t, `async-profiler/${name}.jfr`);
      const graph = tab.panel("Flame graph");
      assert.match((await graph.locator(".controls button").allInnerTexts()).join(), offered);
      await graph.getByRole("button", { name: chosen }).click();
      await graph.locator(".frame[name=total]").hover();
      assert.match(await tab.page.getByRole("tooltip").innerText(), facts);
    });
  }

  it("has a timeline with tooltips, and no flame graph of nothing", async (t) => {
    const tab = await open(t, "cms-full-gc.jfr", { colorScheme: "dark" });
    // The recording runs from 20:22:30 to 20:22:51, and its longest pause from 48.4 s to 49.5 s.
    assert.match(await tab.tooltip("Every thread stopped", 0.92), /GC pause1\.13 s/);
    assert.ok((await tab.ink("Every thread stopped", 0.92, "red")).length > 0);
    assert.equal(await tab.panel("Flame graph").count(), 0);
  });
});
