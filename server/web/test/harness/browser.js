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

  /** Refresh is off unless `query` turns it on. */
  static async open(test, browser, server, query = {}, { prepare, ...options } = {}) {
    const tab = await Tab.blank(test, browser, server, options);
    await prepare?.(tab.page);
    await tab.visit(query);
    return tab;
  }

  /** Fails the test if it ends with faults. */
  static async blank(test, browser, server, options) {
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
    return (typeof panel === "string" ? this.panel(panel) : panel)
      .locator("table")
      .evaluate((table) => {
        const [head, ...body] = [...table.rows].map((row) =>
          [...row.cells].map(
            (cell) => (cell.querySelector(".row-key > :first-child") ?? cell).textContent,
          ),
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

  async click(panel, share) {
    await this.page.mouse.click(...(await this.point(panel, share)));
    await this.settled();
  }

  /** The heights, from 0 to 1, at which a chart is drawn in a colour, `share` of the way along it. */
  ink(panel, share, colour) {
    const read = (plot, [share, colour]) => {
      const [canvas, area] = ["canvas", ".u-over"].map((part) => plot.querySelector(part));
      const hex = getComputedStyle(plot).getPropertyValue(`--${colour}`).trim();
      const wanted = hex.match(/\w\w/g).map((pair) => parseInt(pair, 16));
      const { offsetLeft: left, offsetTop: top, offsetWidth: width, offsetHeight: height } = area;
      const { data } = canvas.getContext("2d").getImageData(left + width * share, top, 1, height);
      const matches = (y) =>
        data[4 * y + 3] > 150 && wanted.every((part, i) => Math.abs(data[4 * y + i] - part) < 40);
      return [...Array(height).keys()].filter(matches).map((y) => 1 - y / height);
    };
    return this.panel(panel).locator(".uplot").evaluate(read, [share, colour]);
  }

  /** What the view is narrowed to. */
  chips() {
    return this.page.locator(".chip .code-name").allTextContents();
  }

  /** Whether the top of a panel is on the first screen. */
  async isInSight(panel) {
    const { y } = await this.panel(panel).boundingBox();
    return 0 <= y && y < this.page.viewportSize().height - 150;
  }

  /** Drops a file on the page, and gives the dialog that opens. */
  async drop(name, content) {
    const dataTransfer = await this.page.evaluateHandle(
      ([name, base64]) => {
        const transfer = new DataTransfer();
        const bytes = Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
        transfer.items.add(new File([bytes], name));
        return transfer;
      },
      [name, content.toString("base64")],
    );
    await this.page.dispatchEvent("main", "drop", { dataTransfer });
    return this.page.getByRole("dialog");
  }

  /** The same, with Import pressed. */
  async import(name, content) {
    const dialog = await this.drop(name, content);
    await dialog.getByRole("button", { name: "Import" }).click();
    return dialog;
  }

  async tooltip(panel, share) {
    await this.page.mouse.move(...(await this.point(panel, share)));
    return this.page.getByRole("tooltip").textContent();
  }
}
