// Importing from the page, with and without tokens.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, utimesSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { after, before, describe, it } from "node:test";
import { launch, Tab } from "./harness/browser.js";
import { eventually, gcLog, recording, Server } from "./harness/product.js";

describe("the import dialog", () => {
  let server, browser;
  const open = (test, query) => Tab.open(test, browser, server, query);
  const small = () => readFileSync(recording("cms-full-gc.jfr"));

  before(async () => {
    [server, browser] = await Promise.all([Server.start(), launch()]);
  });
  after(() => Promise.all([browser?.close(), server?.stop()]));

  it("imports a dropped recording, once", async (t) => {
    const tab = await open(t);
    const content = readFileSync(recording("jdk17ea-g1-monitors.jfr"));
    await (await tab.import("ticket.jfr", content)).getByRole("button", { name: "Open" }).click();
    await tab.settled();
    assert.deepEqual(
      (await tab.rows("Services")).map(({ service, health }) => [service, health]),
      [["ticket", "Recording"]],
    );
    const again = await tab.import("ticket.jfr", content);
    assert.match(await again.getByRole("status").innerText(), /already stored/);
  });

  it("imports a GC log in an archive, and shows nothing that a log cannot tell", async (t) => {
    const tab = await open(t);
    const folder = dirname(gcLog("g1-crlf.log"));
    const archive = execFileSync("tar", ["-cz", "-C", folder, "g1-crlf.log", "manifest.json"]);
    const dialog = await tab.import("night.tar.gz", archive);
    assert.match(await dialog.getByRole("status").innerText(), /10 GC pauses.*Skipped.*manifest/s);
    await dialog.getByRole("button", { name: "Open" }).click();
    await tab.follow("GC");
    assert.equal(await tab.param("service"), "night");
    assert.equal((await tab.stat("GC pauses", "Pauses")).value, "10");
    await tab.follow("Allocations");
    assert.match((await tab.stat("Allocated", "Bytes")).value, /^[1-9].*B\/s/);
    assert.match(await tab.panel("Top allocators").innerText(), /but not what, or by which code/);
    assert.equal(await tab.panel("Flame graph").count(), 0);
    await tab.follow("Locks");
    assert.equal((await tab.stat("Lock waits", "Waits")).value, "Not recorded");
    await tab.follow("Live");
    assert.equal((await tab.stat("Still held", "Bytes")).value, "Unknown");
    await tab.follow("CPU");
    assert.match(await tab.panel("CPU time").locator(".empty").innerText(), /^Not recorded/);
  });

  it("places a log that has no dates by the time typed, or else by the file's", async (t) => {
    const tab = await open(t);
    const content = readFileSync(gcLog("zgc-jdk17.log"));
    const seen = async (name) => (await server.api(`services?service=${name}`)).services[0];
    const dialog = await tab.drop("typed.log.1", content);
    const importFrom = async (time) => {
      await dialog.getByLabel("When the JVM started").fill(time);
      await dialog.getByRole("button", { name: "Import" }).click();
    };
    await importFrom("last night");
    assert.match(await dialog.getByRole("alert").innerText(), /"last night" is not a time/);
    await importFrom("2024-03-01 14:03");
    await dialog.getByRole("status").waitFor();
    assert.match((await seen("typed")).first_seen, /^2024-03-01T14:03:0/);
    await dialog.getByRole("button", { name: "Close" }).click();

    const [path, written] = [server.file("dated.log", content), new Date("2023-05-06T07:08:30Z")];
    utimesSync(path, written, written);
    await tab.page.locator("input[type=file]").setInputFiles(path);
    await dialog.getByRole("button", { name: "Import" }).click();
    assert.match(await dialog.getByRole("status").innerText(), /Notes: .*2023-05-06/);
    assert.match((await seen("dated")).last_seen, /^2023-05-06T07:08/);
  });

  it("says why a damaged upload stopped, and opens what it kept", async (t) => {
    const tab = await open(t);
    const cut = readFileSync(recording("jdk15-g1-2chunks.jfr")).subarray(0, -1000);
    const dialog = await tab.import("cut.jfr", cut);
    assert.match(
      await dialog.getByRole("alert").innerText(),
      /damaged or cut short. The 1 whole chunk before that is stored/,
    );
    await dialog.getByRole("button", { name: "Open" }).click();
    await tab.settled();
    assert.equal((await tab.rows("Services"))[0].service, "cut");

    const other = await tab.import("notes.jfr", Buffer.from("Buy milk. ".repeat(50)));
    assert.match(await other.getByRole("alert").innerText(), /This is not a flight recording/);
    assert.equal(await other.getByRole("button", { name: "Open" }).count(), 0);
    tab.expectRefusal("422");
  });

  it("fixes the name while it sends, and cancels when it is closed", async (t) => {
    const tab = await open(t);
    await tab.page.route(/recordings/, () => {});
    const dialog = await tab.import("slow.jfr", small());
    await dialog.getByRole("progressbar").waitFor();
    assert.ok(await dialog.getByLabel("Store it under").isDisabled());
    const failed = tab.page.waitForEvent("requestfailed");
    await tab.page.keyboard.press("Escape");
    assert.match((await failed).url(), /recordings\?service=slow/);
    assert.match(await dialog.getByRole("alert").innerText(), /You cancelled it/);
    assert.deepEqual((await server.api("services?service=slow")).services, []);
  });

  it("does not blame the server for a file that changed on disk", async (t) => {
    const tab = await open(t);
    const path = server.file("growing.jfr", small());
    await tab.page.locator("input[type=file]").setInputFiles(path);
    const dialog = tab.page.getByRole("dialog");
    await dialog.waitFor();
    writeFileSync(path, Buffer.concat([small(), small()]));
    utimesSync(path, new Date(), new Date(Date.now() + 60_000));
    await dialog.getByRole("button", { name: "Import" }).click();
    assert.match(await dialog.getByRole("alert").innerText(), /The file has changed/);
    tab.expectRefusal("ERR_UPLOAD_FILE_CHANGED");
  });

  it("asks for the read token, and for the ingest token to import", async (t) => {
    const guarded = await Server.start("--read-token=reader", "--ingest-token=writer");
    const context = await browser.newContext();
    const tab = await Tab.open(t, context, guarded, { view: "allocations" });
    t.after(() => guarded.stop());
    const { page } = tab;
    const signIn = async (token) => {
      await page.getByLabel("Read token").fill(token);
      await page.getByRole("button", { name: "Sign in" }).click();
    };
    const stored = () => page.evaluate(() => Object.values(localStorage));
    await signIn("writer");
    await page.getByText("it may not read").waitFor();
    assert.deepEqual(await stored(), []);
    assert.equal(await page.getByRole("button", { name: "Import" }).count(), 0);
    await signIn(" reader ");
    await page.getByText(`watch --all --server ${guarded.url} --token-file`).waitFor();

    const dialog = await tab.drop("shop.jfr", readFileSync(recording("jdk9-v10-g1.jfr")));
    const importWith = async (token) => {
      await dialog.getByLabel("Ingest token").fill(token);
      await dialog.getByRole("button", { name: "Import" }).click();
    };
    await importWith("reader");
    await dialog.getByText("It takes an ingest token").waitFor();
    await importWith("writer");
    await dialog.getByRole("button", { name: "Open" }).click();
    await tab.visit({ view: "gc" });
    const saved = page.waitForEvent("download");
    await page.getByRole("link", { name: "CSV" }).first().click();
    assert.match(readFileSync(await (await saved).path(), "utf8"), /^key,/);

    const second = await context.newPage();
    await second.goto(page.url());
    await second.getByRole("button", { name: "Sign out" }).click();
    await page.getByLabel("Read token").waitFor();
    await second.close();

    await page.evaluate(() => localStorage.setItem("heapgauge.token", "revoked"));
    await page.reload();
    await page.getByText("the server does not know it").waitFor();
    await eventually(async () => (await stored()).length === 0);
    // A refusal in mid-upload can reach the browser as a reset.
    tab.faults = tab.faults.filter((fault) => !/ERR_CONNECTION/.test(fault));
    tab.expectRefusal("401");
    tab.expectRefusal("403");
  });
});
