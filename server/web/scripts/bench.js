// Measures the time to the first chart, and zooming and searching a flame graph of 20,000 frames.
// It needs what the tests need.
import { setTimeout as sleep } from "node:timers/promises";
import { launch } from "../test/harness/browser.js";
import { recording, Server } from "../test/harness/product.js";

const RUNS = 9;
const viewport = { width: 1440, height: 900 };

const server = await Server.start();
const browser = await launch();
try {
  await server.agent("import", "big", recording("samples-only.jfr"));
  report("first chart", await repeat(() => firstPaintOf("timeline", ".plot canvas")));
  report("first flame graph", await repeat(() => firstPaintOf("allocations", ".frame")));

  const page = await browser.newPage({ viewport });
  await page.goto(`${server.url}/?view=allocations&service=big&refresh=off`);
  await page.locator(".flame-status").evaluate((status) => status.scrollIntoView());
  console.log(await page.locator(".flame-status").innerText());
  const zooms = await repeat(async (run) => [
    await respond(page, "zoom", run),
    await respond(page, "reset"),
  ]);
  report(
    "zoom in",
    zooms.map(([zoom]) => zoom),
  );
  report(
    "zoom out to the whole",
    zooms.map(([, reset]) => reset),
  );
  report(
    "search, each key",
    await repeat((run) => respond(page, "search", "resourcemethod".slice(0, run + 1))),
  );
} finally {
  await Promise.all([browser.close(), server.stop()]);
}

/** From the start of navigation, with an empty cache, to the frame after `selector` appears. */
async function firstPaintOf(view, selector) {
  const page = await browser.newPage({ viewport });
  await page.addInitScript((selector) => {
    window.painted = new Promise((resolve) => {
      const look = () =>
        document.querySelector(selector)
          ? setTimeout(() => resolve(performance.now()))
          : requestAnimationFrame(look);
      look();
    });
  }, selector);
  await page.goto(`${server.url}/?view=${view}&service=big&refresh=off`);
  const ms = await page.evaluate(() => window.painted);
  await page.close();
  return ms;
}

/** From an input event to the end of the next frame's work on the main thread. */
async function respond(page, action, argument) {
  await sleep(200);
  return page.evaluate(
    async ([action, argument]) => {
      const wide = [...document.querySelectorAll(".frame")].filter(
        (frame) => frame.getAttribute("width") > 40,
      );
      const search = document.querySelector("input[type=search]");
      const before = location.search;
      const start = performance.now();
      if (action === "zoom") wide[2 + argument * 7].dispatchEvent(new MouseEvent("click"));
      if (action === "reset") document.querySelector(".flame-status button").click();
      if (action === "search")
        Object.assign(search, { value: argument }).dispatchEvent(new Event("input"));
      await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
      if (location.search === before) throw new Error(`${action} changed nothing`);
      return performance.now() - start;
    },
    [action, argument],
  );
}

async function repeat(measure) {
  const results = [];
  for (let run = 0; run < RUNS; run++) results.push(await measure(run));
  return results;
}

function report(name, times) {
  const sorted = times.map(Math.round).sort((a, b) => a - b);
  console.log(`${name}: median ${sorted[RUNS >> 1]} ms, worst ${sorted.at(-1)} ms`);
}
