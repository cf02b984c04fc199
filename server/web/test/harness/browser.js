import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export function launch() {
  const executablePath = process.env.PATH.split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find(existsSync);
  if (!executablePath) throw new Error("chromium is not on PATH");
  return chromium.launch({ executablePath, args: ["--disable-gpu"] });
}

/** The dashboard in one tab, in the words of someone who uses it. */
export class Tab {
  /** Console errors, exceptions, and requests to any other origin. */
  faults = [];

  /** Fails the test if it ends with faults. Refresh is off unless `query` turns it on. */
  static async open(test, browser, server, query = {}, { prepare, ...options } = {}) {
    const page = await browser.newPage({
      viewport: { width: 1440, height: 900 },
      timezoneId: "UTC",
      ...options,
    });
    const tab = Object.assign(new Tab(), { page, server });
    page.setDefaultTimeout(60_000);
    page.on("console", (message) => message.type() === "error" && tab.faults.push(message.text()));
    page.on("pageerror", (error) => tab.faults.push(error.stack));
    page.on(
      "request",
      (request) => request.url().startsWith(server.url) || tab.faults.push(request.url()),
    );
    test.after(async () => {
      await page.close();
      assert.deepEqual(tab.faults, []);
    });
    await prepare?.(page);
    await tab.visit(query);
    return tab;
  }

  async visit(query) {
    await this.page.goto(
      `${this.server.url}/?${new URLSearchParams({ refresh: "off", ...query })}`,
    );
    await this.settled();
  }

  /** Waits until every panel has its answer. */
  settled() {
    return this.page.waitForFunction(
      () => document.querySelector("main") && !document.querySelector("[aria-busy=true]"),
    );
  }

  /** The browser logs each refused request. This accepts those that a test asked for. */
  expectRefusal(status) {
    const others = this.faults.filter(
      (fault) => !fault.includes(`Failed to load resource`) || !fault.includes(status),
    );
    assert.notEqual(others.length, this.faults.length, `no request failed with ${status}`);
    this.faults = others;
  }

  param(name) {
    return this.page.evaluate((name) => new URLSearchParams(location.search).get(name), name);
  }

  panel(title) {
    return this.page.getByRole("region", { name: title, exact: true });
  }

  async follow(name, within = this.page) {
    await within
      .getByRole("link", { name, exact: typeof name === "string" })
      .first()
      .click();
    await this.settled();
  }

  async press(key) {
    await this.page.keyboard.press(key);
    await this.settled();
  }

  async choose(field, value) {
    await this.page.locator(`select#${field}`).selectOption(value);
    await this.settled();
  }

  async enter(field, text) {
    await this.page.getByRole("textbox", { name: field, exact: true }).first().fill(text);
    await this.press("Enter");
  }

  /** A panel's figure, and the note under it. */
  async stat(panel, label) {
    const stat = this.panel(panel).getByRole("group", { name: label, exact: true });
    return {
      value: await stat.locator("strong").textContent(),
      note: await stat.locator("small").textContent(),
    };
  }

  /** A panel's table, as objects keyed by the column titles in lower case. */
  rows(panel) {
    return this.panel(panel)
      .locator("table")
      .evaluate((table) => {
        const [head, ...body] = [...table.rows].map((row) =>
          [...row.cells].map((cell) => cell.textContent),
        );
        return body.map((cells) =>
          Object.fromEntries(cells.map((text, i) => [head[i].toLowerCase(), text])),
        );
      });
  }

  /** The point of a panel's chart that is `share` of the way along it. */
  async point(panel, share) {
    const area = this.panel(panel).locator(".u-over");
    await area.scrollIntoViewIfNeeded();
    const { x, y, width, height } = await area.boundingBox();
    return [x + width * share, y + height / 2];
  }

  async tooltip(panel, share) {
    await this.page.mouse.move(...(await this.point(panel, share)));
    return this.page.getByRole("tooltip").textContent();
  }
}
