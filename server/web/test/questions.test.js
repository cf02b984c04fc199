// The questions that people bring to docs/guide.md, answered in a browser.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import { bytes, count, duration } from "../src/format/units.ts";
import { launch, Tab } from "./harness/browser.js";
import { recording, Server } from "./harness/product.js";
import { shop } from "./harness/scenarios.js";

const COLLECT_FOR_EVER = `public class Collect {
  public static void main(String[] args) throws Exception {
    System.err.println("ready");
    while (true) { System.gc(); Thread.sleep(300); }
  }
}`;

describe("the guide's questions", () => {
  let server, browser;
  const open = (test, query, options) => Tab.open(test, browser, server, query, options);

  function watchUntilKilled() {
    const isEnough = async () => (await server.api("gc/pauses?service=doomed")).total.count > 2;
    return server.watch(
      "doomed",
      ["-Xmx64m", server.file("Collect.java", COLLECT_FOR_EVER)],
      isEnough,
    );
  }

  before(async () => {
    server = await Server.start();
    const release = (version, discounts) =>
      server.simulate(
        "shop",
        server.file(`${version}.toml`, shop(discounts)),
        "4s",
        `--label=version=${version}`,
      );
    await Promise.all([
      release("1.9", 5),
      release("1.10", 40),
      server.simulate("bank", "contention", "4s"),
    ]);
    await Promise.all([
      server.simulate("queue", "handoff", "3s"),
      server.simulate("images", "native-spike", "8s"),
      server.agent("import", "defaults", recording("samples-only.jfr")),
      watchUntilKilled(),
    ]);
    await server.simulate("indexer", "overload", "3s");
    browser = await launch();
  });
  after(() => Promise.all([browser?.close(), server?.stop()]));

  it("names the code that allocates the most objects, and the most bytes", async (t) => {
    const tab = await open(t);
    await tab.choose("service", "shop");
    await tab.follow("Allocations");
    await tab.follow("Origin");
    const [expected] = (await server.api("allocations?service=shop")).rows;
    const [top] = await tab.rows("Top allocators");
    assert.equal(top.origin, "shop.Pricing.quote");
    assert.equal(top["objects/s"], count(expected.objects.per_second));
    assert.equal(top["mean size"], "24 B");
    assert.ok(
      parseFloat(top.share) > parseFloat(top["raw share"]),
      "tiny objects are under-sampled",
    );

    await tab.follow("Bytes");
    assert.equal((await tab.rows("Top allocators"))[0].origin, "shop.Http.respond");
    const width = async (name) =>
      Number(await tab.page.locator(`.frame[name="${name}"] rect`).getAttribute("width"));
    assert.ok((await width("shop.Http.respond")) > (await width("shop.Pricing.quote")));
    await tab.follow("Class");
    assert.equal((await tab.rows("Top allocators"))[0].class, "byte[]");
  });

  it("tells a release's change from noise", async (t) => {
    const tab = await open(t, { view: "diff" });
    await tab.follow("shop: version 1.9 → 1.10");
    const rates = await tab.rows("Changes");
    assert.equal(rates.find(({ origin }) => origin === "shop.Pricing.discount").verdict, "more");
    // Rates depend on how busy this machine is, and shares do not.
    await tab.follow("Share");
    const changed = (await tab.rows("Changes")).filter(({ verdict }) => verdict === "more");
    assert.deepEqual(
      changed.map(({ origin }) => origin),
      ["shop.Pricing.discount"],
    );
    const frame = tab.page.locator('.frame[name="shop.Pricing.discount"] rect');
    assert.match(await frame.getAttribute("fill"), /--frame-more\) [5-9]\d%/);

    await tab.enter("Labels", 'version="1.9"');
    const verdicts = (await tab.rows("Changes")).map(({ verdict }) => verdict);
    assert.deepEqual(new Set(verdicts), new Set(["inconclusive"]));
  });

  it("says what the stall at a typed time was", async (t) => {
    const [stall] = (await server.api("events?service=indexer&kind=stall&sort=duration")).events;
    const began = Date.parse(stall.time);
    const from = began - (began % 1000);
    const timeZone = "Asia/Kolkata";
    const local = (time) => new Date(time).toLocaleString("sv", { timeZone });
    const tab = await open(t, { view: "timeline", service: "indexer" }, { timezoneId: timeZone });
    await tab.press("t");
    await tab.page.getByLabel("From", { exact: true }).fill(local(from));
    await tab.enter("To", local(from + 1000));
    assert.equal(Date.parse(await tab.param("from")), from);

    // A second is cut into steps of 5 ms.
    const middle = (Math.floor((began - from) / 5) * 5 + 2.5) / 1000;
    assert.ok(
      (await tab.tooltip("One thread waited", middle)).includes(
        `Allocation stall${duration(stall.duration_ns)}`,
      ),
    );
    await tab.click("One thread waited", middle);
    assert.equal(Date.parse(await tab.param("events_from")), began - (began % 5));
    const event = tab.panel("Events").locator("details", { hasText: "Allocation stall" }).first();
    await event.locator("summary").click();
    const text = await event.innerText();
    for (const part of [duration(stall.duration_ns), stall.thread, local(began)])
      assert.ok(text.includes(part), text);
  });

  it("shows CPU throttling where it is measured, and only there", async (t) => {
    const query = { view: "timeline", service: "bank" };
    assert.equal(await (await open(t, query)).panel("CPU throttling").count(), 0);

    // A test cannot make a throttled container, so another counter answers under that name.
    const prepare = (page) =>
      page.route(/container_cpu_throttled_ns/, (route) =>
        route.continue({
          url: route.request().url().replace("container_cpu_throttled_ns", "lock_waits"),
        }),
      );
    const tab = await open(t, query, { prepare });
    await tab.panel("CPU throttling").getByRole("button", { name: "Throttled" }).waitFor();
  });

  it("gives the fleet's p99 and worst pauses, and their instance", async (t) => {
    const { total, rows } = await server.api("gc/pauses?from=now-1h&group_by=instance");
    const worst = rows.find((row) => row.max_ns === total.max_ns);
    const tab = await open(t);
    await tab.follow("GC");
    assert.equal((await tab.stat("GC pauses", "p99")).value, duration(total.p99_ns));
    assert.equal((await tab.stat("GC pauses", "Worst")).value, duration(total.max_ns));
    assert.ok(
      (await tab.panel("Worst pauses").locator("li").first().innerText()).includes(worst.key),
    );
    await tab.page
      .getByRole("img", { name: `Heatmap of ${total.count.toLocaleString("en-US")} pauses` })
      .waitFor();
    assert.match(
      await tab.tooltip("Minimum mutator utilisation", 0.01),
      /The worst 1 ms.*application0%/,
    );

    await tab.follow("Instance", tab.panel("Pause percentiles"));
    const row = (await tab.rows("Pause percentiles")).find(
      ({ instance }) => instance === worst.key,
    );
    assert.equal(row.worst, duration(total.max_ns));
    await tab.follow(worst.key);
    assert.equal((await tab.stat("GC pauses", "p99")).value, duration(worst.p99_ns));
  });

  it("finds the costliest lock and its site, and judges reservation", async (t) => {
    const tab = await open(t, { service: "bank" });
    await tab.follow(/./, tab.page.getByRole("article", { name: "lock_contention in bank" }));
    await tab.follow("Class", tab.panel("Costliest locks"));
    assert.equal((await tab.rows("Costliest locks"))[0].class, "bank.Ledger");
    await tab.follow("Site", tab.panel("Costliest locks"));
    assert.equal((await tab.rows("Costliest locks"))[0].site, "bank.Ledger.post");
    assert.match(
      await tab.panel("Where threads waited").locator(".flame").textContent(),
      /Teller\.transfer/,
    );

    await tab.visit({ view: "locks", service: "queue" });
    assert.equal((await tab.stat("Reservation", "Paying off")).value, "No");
    assert.equal((await tab.rows("Cancelled reservations"))[0].class, "queue.Message");
  });

  it("explains RSS, and says what a trim would give back", async (t) => {
    const tab = await open(t, { view: "memory", service: "images" });
    const { counters } = await server.api("counters?service=images");
    for (const [label, name] of [
      ["RSS", "rss_bytes"],
      ["Freed but kept", "native_retained_bytes"],
    ]) {
      const { last } = counters.find((counter) => counter.name === name);
      assert.equal((await tab.stat("Where the memory is", label)).value, bytes(last));
    }
    await tab.panel("Process").getByRole("button", { name: "Native, freed but kept" }).waitFor();

    await tab.choose("service", "defaults");
    assert.deepEqual(await tab.stat("Where the memory is", "Freed but kept"), {
      value: "–",
      note: "not measured",
    });
  });

  it("shows what happened just before an instance died", async (t) => {
    const tab = await open(t, { view: "instances" });
    const row = tab.page.getByRole("row", { name: /doomed/ });
    assert.match(await row.innerText(), /Ended, cause unknown/);
    await tab.follow("Last minute", row);
    assert.match(await tab.panel("Instance").innerText(), /Ended, cause unknown/);
    assert.match(
      await tab.panel("Memory").locator(".legend").innerText(),
      /RSS.*Ended, cause unknown/s,
    );
    await tab.choose("kind", "pause");
    assert.match(await tab.panel("Events").locator("ol").textContent(), /System\.gc\(\)/);
  });

  it("says how far to trust the figures", async (t) => {
    const tab = await open(t, { view: "allocations", service: "shop" });
    const { total } = await server.api("allocations?service=shop");
    assert.deepEqual(await tab.stat("Allocated", "Exact count"), {
      value: count(total.exact_objects),
      note: `${total.objects.low <= total.exact_objects && total.exact_objects <= total.objects.high ? "inside" : "outside"} ${count(total.objects.low)} to ${count(total.objects.high)}`,
    });

    await tab.choose("service", "defaults");
    assert.deepEqual(await tab.stat("Allocated", "Objects"), {
      value: "–",
      note: "sizes were not recorded",
    });
    assert.match(
      await tab.panel("Allocated").getByRole("note").innerText(),
      /no object sizes.*JFR\.start/s,
    );
    assert.match(
      await tab.panel("Flame graph").locator("header").innerText(),
      /by bytes.*no object sizes/s,
    );
    assert.ok("bytes/s" in (await tab.rows("Top allocators"))[0]);
  });

  it("shows time that nobody observed as a gap, not a zero", async (t) => {
    const [{ first_seen, last_seen }] = (await server.api("services?service=defaults")).services;
    const [first, last] = [first_seen, last_seen].map(Date.parse);
    const tab = await open(t, {
      view: "timeline",
      service: "defaults",
      from: 2 * first - last,
      to: last,
    });
    for (const lane of ["Allocation rate", "Memory"]) {
      assert.match(await tab.tooltip(lane, 0.25), /Not observed/);
      assert.doesNotMatch(await tab.tooltip(lane, 0.75), /Not observed/);
    }
    // This recording has pauses and safepoints turned off, so their lane is a gap throughout.
    assert.match(await tab.tooltip("Every thread stopped", 0.75), /Not observed/);
  });
});
