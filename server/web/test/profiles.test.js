// The Live and CPU views. The leak takes half a minute to show, so its tests come last.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import { bytes, signed } from "../src/format/units.ts";
import { launch, Tab } from "./harness/browser.js";
import { eventually, recording, Server, source } from "./harness/product.js";

const SUBSCRIBE = "chat.Events.subscribe";

describe("a view of profiles", () => {
  let server, browser, chat;
  const open = (test, query) => Tab.open(test, browser, server, query);
  const hover = async (tab, name) => {
    await tab.page.locator(`.frame[name="${name}"]`).first().hover();
    return tab.page.getByRole("tooltip").innerText();
  };

  before(async () => {
    server = await Server.start();
    chat = server.startAgent("simulate", "chat", "--scenario=leak", "--duration=100s", "--seed=1");
    server.compile(source("system/workloads/Leak.java"));
    const jvm = ["-XX:+UseG1GC", "-Xmx400m", "Leak", "8"];
    [browser] = await Promise.all([
      launch(),
      server.agent("import", "cpu", recording("async-profiler/cpu-alloc-lock-jdk25.jfr")),
      server.agent("import", "native", recording("async-profiler/nativemem-jdk25.jfr")),
      server
        .record("settings=profile,path-to-gc-roots=true", jvm)
        .then((file) => server.agent("import", "jvm", file)),
    ]);
  });
  after(() => Promise.all([browser?.close(), server?.stop()]));

  it("gives CPU time in seconds and cores, and leads to the busiest line's callees", async (t) => {
    const tab = await open(t, { service: "cpu" });
    await tab.press("9");
    // The recording holds 145 samples of 10 ms, in 12 s.
    assert.equal((await tab.stat("CPU time", "Total time")).value, "1.45 s");
    assert.equal((await tab.stat("CPU time", "One instance")).value, "0.12 cores");
    assert.equal(await tab.panel("CPU time").getByRole("note").count(), 0);
    assert.match(await hover(tab, "total"), /1\.45 s .*Rate\s+0\.12 cores/s);
    assert.match(await tab.tooltip("CPU over time", 0.4), /interval0\.078 \(0\.05\d+ to 0\.1\d+\)/);

    const [busiest] = await tab.rows("Busiest code");
    assert.equal(busiest["origin line"], "Incident.label:41");
    await tab.follow(/Incident\.label\s*:41/);
    assert.deepEqual(await tab.chips(), ["Incident.label:41"]);
    assert.equal((await tab.stat("CPU time", "Total time")).value, busiest.time);
    const [callee] = await tab.rows(tab.page.getByRole("group", { name: "Callees" }));
    assert.equal(callee.callee, "java.lang.String.format");
    assert.match(callee["cpu time"], /^\d+ ms$/);
  });

  it("says what the JDK's sampler cannot see", async (t) => {
    const tab = await open(t, { view: "cpu", service: "jvm" });
    assert.match(await tab.panel("CPU time").innerText(), /sees only threads that are in Java/);
    assert.match(await tab.panel("Flame graph").locator("header").innerText(), /Java code only/);
  });

  it("compares CPU time in cores, by the groupings that it has", async (t) => {
    const sides = { view: "diff", service: "cpu", base_service: "cpu", warm_up: "0s" };
    const [base_from, from, to] = [20, 25, 30].map((second) => `2026-12-29T11:24:${second}Z`);
    const tab = await open(t, { ...sides, base_from, base_to: from, from, to, group_by: "class" });
    await tab.follow("CPU", tab.panel("Verdict"));
    assert.equal((await tab.stat("Verdict", "Baseline")).value, "0.078 cores");
    assert.equal((await tab.stat("Verdict", "Current")).value, "0.086 cores");
    assert.ok((await tab.rows("Changes")).some(({ origin }) => origin === "Incident.label"));
    assert.match(await hover(tab, "total"), /0\.078 cores.*0\.086 cores/s);

    await tab.visit({ ...sides, base_service: "native", metric: "cpu" });
    assert.match(await tab.panel("Verdict").innerText(), /baseline, native, has no CPU samples/);
    await tab.visit({ view: "cpu", service: "cpu", origin: "Incident.label" });
    await tab.follow("Compare");
    assert.deepEqual([await tab.param("metric"), await tab.chips()], ["cpu", ["Incident.label"]]);
  });

  it("opens on native blocks where only they were recorded", async (t) => {
    const tab = await open(t, { view: "live", service: "native" });
    const [most] = await tab.rows("What is held");
    assert.deepEqual([most.origin, most.bytes], ["Incident.compress", "49.9 MiB"]);
    assert.equal((await tab.stat("Still held", "Change")).value, "–", "it has only one view");
    assert.match(await hover(tab, "Incident.compress"), /^(?!.*Rate).*49\.9 MiB/s);

    await tab.follow("Live", tab.panel("Still held"));
    assert.equal((await tab.stat("Still held", "Bytes")).value, "Unknown");
    assert.match(await tab.panel("Still held").getByRole("note").innerText(), /not recorded/);
  });

  it("lists a JVM's suspects with their holders, and no bytes", async (t) => {
    const tab = await open(t, { view: "live", service: "jvm" });
    const { suspects } = await server.api("live?service=jvm&limit=10");
    const rows = await tab.rows("Leak suspects");
    assert.deepEqual(
      rows.map((row) => [row["origin line"], Number(row["objects listed"])]),
      suspects.map(({ line, samples }) => [line, samples]),
    );
    const cache = rows.find((row) => row["origin line"].startsWith("Leak.cache:"));
    assert.match(cache["held by"], /static field .*CACHE/);
    assert.match(cache.oldest, /^≤ /);
    assert.doesNotMatch(await tab.page.locator("main").innerText(), /\d ([KMG]i)?B\b/);

    await tab.follow(/Leak\.cache/);
    assert.equal(await tab.param("view"), "allocations");
    assert.deepEqual(await tab.chips(), [cache["origin line"]]);
  });

  describe("of a leak", () => {
    let live;
    const query = { view: "live", service: "chat" };

    before(async () => {
      await eventually(async () => {
        const { findings } = await server.api("findings?service=chat");
        return findings.some(({ code }) => code === "heap_leak");
      });
      chat.kill("SIGTERM");
      await chat.closed;
      live = await server.api("live?service=chat&group_by=origin");
    });

    it("leads from the finding to the origin that grows, and to its callers", async (t) => {
      const tab = await open(t, { service: "chat" });
      const card = tab.page.getByRole("article", { name: "heap_leak in chat" });
      await tab.follow(/leaks byte/, card);
      assert.equal(await tab.param("origin"), SUBSCRIBE);
      assert.ok((await tab.isInSight("Growth")) && (await tab.isInSight("What is held")));
      const [first] = await tab.rows("What is held");
      const { bytes: held, change } = live.rows[0];
      assert.deepEqual(
        [first.origin, first.bytes, first.change],
        [SUBSCRIBE, bytes(held.estimate), signed(change.estimate, bytes)],
      );
      assert.match(first["change's bounds"], /^\+.* MiB to \+.* MiB$/);
      const marked = tab.panel("What is held").getByRole("row").filter({ hasText: "leaking" });
      assert.deepEqual(await marked.locator(".code-name").allTextContents(), [SUBSCRIBE]);

      await tab.follow(/^chat\.\s*Events\.subscribe\s*:\d+$/, card.locator(".blamed"));
      assert.equal(await tab.param("view"), "live");
      assert.match((await tab.chips())[0], /subscribe:\d+$/);
      const [caller] = await tab.rows(tab.page.getByRole("group", { name: "Callers" }));
      assert.match(caller.caller, /^chat\.Server\.accept/);
      assert.match(caller["live bytes"], /MiB$/);
    });

    it("joins the views on the chart, and draws no zero before or between them", async (t) => {
      const { from, to } = live;
      const tab = await open(t, { ...query, from, to, origin: SUBSCRIBE });
      const { series } = await server.api("series?service=chat&metric=live_bytes&step=5s");
      const { points } = series[0];
      const viewed = points.flatMap(({ value }, i) => (value === null ? [] : i));
      assert.ok(viewed.length < viewed.at(-1) - viewed[0] + 1, "some step between has no view");
      const heightAt = async (step) =>
        (await tab.ink("Growth", (step + 0.5) / points.length, "blue"))[0];
      assert.equal(await heightAt(viewed[0] - 0.3), undefined);
      for (let step = viewed[0]; step < viewed.at(-1); step++)
        assert.ok((await heightAt(step + 1)) > (await heightAt(step)), `after step ${step}`);
    });

    it("counts objects in the flame graph when the table is sorted by them", async (t) => {
      const tab = await open(t, query);
      await tab.follow("Objects", tab.panel("What is held"));
      const { value } = await tab.stat("Still held", "Objects");
      assert.ok((await hover(tab, "total")).includes(`${value} (100%)`));
    });

    it("says how old the view is, and that nothing is known before the first", async (t) => {
      const later = new Date(Date.parse(live.as_of) + 120_000).toISOString();
      const tab = await open(t, { ...query, from: live.from, to: later });
      assert.equal((await tab.stat("Still held", "Age of the view")).value, "≤ 2 min");

      const { series } = await server.api("series?service=chat&metric=live_bytes&step=5s");
      const first = series[0].points.find(({ value }) => value !== null);
      await tab.visit({ ...query, from: live.from, to: first.time });
      assert.equal((await tab.stat("Still held", "Bytes")).value, "Unknown");
      assert.match(await tab.panel("Still held").getByRole("note").innerText(), /no full view/);
      assert.equal(await tab.panel("What is held").count(), 0);
    });
  });
});
