import assert from "node:assert/strict";
import { describe, it } from "node:test";
import {
  counterRates,
  gapsIn,
  highest,
  levels,
  rates,
  runsOf,
  tooHigh,
} from "../src/charts/steps.ts";
import { ago, parseTime } from "../src/format/time.ts";
import { bytes, change, count, duration, named, percent } from "../src/format/units.ts";
import { health } from "../src/parts/health.tsx";
import { halves, resolve, roundStep, withRangeBefore } from "../src/state/range.ts";
import { boundParam, boundParams, readableTime } from "../src/state/typed-range.ts";

process.env.TZ = "Europe/Berlin";
const NOW = Date.parse("2026-07-01T15:00:00Z");

describe("units", () => {
  it("are written to three digits", () => {
    const cases = [
      [count, 999.6, "1 k"],
      [count, 1_234_567, "1.23 M"],
      [bytes, 1010, "1010 B"],
      [bytes, 1.5 * 2 ** 30, "1.5 GiB"],
      [duration, 999_700, "1 ms"],
      [duration, 59.9e9, "1 min"],
      [duration, 100e9, "1 min 40 s"],
      [duration, 7199e9, "1 h 59 min"],
      [percent, 1e-7, "<0.001%"],
      [change, 0.5, "−50%"],
      [change, 12, "×12"],
      [change, null, "∞"],
      [named("pause_ns").unit, 2e6, "2 ms"],
      [named("bytes_per_second").unit, 2048, "2 KiB/s"],
      [named("share_of_rss").unit, 0.25, "25%"],
      [(time) => ago(time, NOW), NOW - 100_000, "1 min ago"],
      [(time) => ago(time, NOW), NOW + 5000, "just now"],
    ];
    for (const [unit, value, text] of cases) assert.equal(unit(value), text);
  });
});

describe("times", () => {
  it("are read as people type them", () => {
    const cases = [
      ["14:03", "2026-07-01T12:03:00Z"],
      [" 9:03:07.5 ", "2026-07-01T07:03:07.500Z"],
      ["14:03 UTC", "2026-07-01T14:03:00Z"],
      ["2026-01-31 14:03", "2026-01-31T13:03:00Z"],
      ["2026-01-31", "2026-01-30T23:00:00Z"],
      ["2026-01-31T14:03:00.123456789Z", "2026-01-31T14:03:00.123Z"],
      ["2026-01-31T14:03:00+05:30", "2026-01-31T08:33:00Z"],
      ["2026-01-31T14:03:00 05:30", "2026-01-31T08:33:00Z"],
      ["2026-01-31 14:03 -0800", "2026-01-31T22:03:00Z"],
      ["NOW - 1.5h", "2026-07-01T13:30:00Z"],
      ["now-1M", "2026-06-01T15:00:00Z"],
      ["now-1m", "2026-07-01T14:59:00Z"],
      ["1700000000", "2023-11-14T22:13:20Z"],
      ["1700000000250", "2023-11-14T22:13:20.250Z"],
    ];
    for (const [typed, time] of cases)
      assert.equal(parseTime(typed, NOW, "local"), Date.parse(time), typed);
  });

  it("are refused rather than guessed", () => {
    for (const typed of [
      "",
      "1403",
      "20261229",
      "202612291200",
      "now-1.5M",
      "25:00",
      "2026-02-30",
      "01/02/2026",
      "now-5",
      "9".repeat(20),
    ]) {
      assert.throws(() => parseTime(typed, NOW), /is not a time/, typed);
    }
  });

  it("keep a month a month in the address, and end it on a day that it has", () => {
    assert.equal(boundParam("Now - 1M", "utc", NOW), "now-1M");
    assert.equal(parseTime("now-1M", Date.parse("2026-03-31")), Date.parse("2026-02-28"));
  });

  it("read back as they were shown, in the hour that comes twice", () => {
    for (const text of ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z"]) {
      const time = Date.parse(text);
      assert.equal(parseTime(readableTime(time, "local"), NOW, "local"), time);
    }
    assert.equal(readableTime(NOW, "local"), "2026-07-01 17:00:00");
  });

  it("cross the nearest midnight, but make no long range of a reversed one", () => {
    const cases = [
      ["23:50", "00:10", "07-02T00:30", "07-01T23:50", "07-02T00:10"],
      ["23:50", "00:10", "07-01T23:55", "07-01T23:50", "07-02T00:10"],
      ["2026-03-05 23:50", "00:10", "07-01T12:00", "03-05T23:50", "03-06T00:10"],
      ["23:50", "2026-03-06 00:10", "07-01T12:00", "03-05T23:50", "03-06T00:10"],
      ["23:50", "", "07-02T00:30", "07-01T23:50", undefined],
      ["14:00", "13:00", "07-01T15:00", "07-01T14:00", "07-01T13:00"],
    ];
    const full = (time) => (time ? `2026-${time}:00Z` : "");
    for (const [from, to, end, first, last] of cases) {
      const bounds = boundParams(from, to, "utc", Date.parse(full(end)), NOW);
      assert.deepEqual(bounds, { from: full(first), to: full(last) });
    }
  });

  it("are cut for a diff into whole slices, as many on each side", () => {
    const seconds = (from, to) => ({ from: NOW + from * 1000, to: NOW + to * 1000 });
    assert.deepEqual(halves(seconds(3.6, 33.7)), [seconds(10, 20), seconds(20, 30)]);
    assert.deepEqual(withRangeBefore(seconds(3.6, 13.7)), [seconds(-15, 0), seconds(0, 15)]);
  });

  it("default to the latest 15 minutes that have data", () => {
    const minutes = (from, to) => ({ from: NOW + from * 60_000, to: NOW + to * 60_000 });
    assert.deepEqual(resolve({}, minutes(-900, -600), NOW), minutes(-615, -600));
    assert.deepEqual(resolve({}, minutes(-2, -1), NOW), minutes(-2, -1));
    assert.deepEqual(resolve({ from: "start" }, minutes(-900, -600), NOW), minutes(-900, -600));
    assert.deepEqual(resolve({ from: "now-1h", to: "now" }, minutes(-2, -1), NOW), minutes(-60, 0));
    assert.equal(roundStep(minutes(-15, 0), 240), "5000ms");
  });
});

describe("charts", () => {
  it("break a line at a gap, but not between two readings", () => {
    const points = [
      { value: 0, detail: {} },
      { value: null, detail: {} },
      { value: null, detail: null },
    ];
    assert.deepEqual(levels(points), [0, undefined, null]);
  });

  it("draw a run for every reading, however alone", () => {
    const values = [1, null, 2, undefined, 3, null, undefined, 0, undefined];
    assert.deepEqual(runsOf(values), [[0], [2, 4], [7]]);
  });

  it("leave off a limit only if it would flatten the rest", () => {
    const [used, near, far] = [
      { values: [10] },
      ...[15, 99].map((value) => ({ values: [value], backdrop: true })),
    ];
    assert.deepEqual(tooHigh([used, near, far]), [far]);
    assert.deepEqual(tooHigh([far]), []);
  });

  it("spread a counter's rise over the time since it was last read", () => {
    const point = (readings, value) => ({ value, observed_ns: 5e9, detail: { readings } });
    const gap = { value: null, observed_ns: 0, detail: null };
    const points = [point(1, 4), point(0, 0), point(1, 12), gap, point(1, 3), point(0, 0)];
    assert.deepEqual(counterRates(points), [4, 6, 6, null, 3, null]);
  });

  it("scale to every step and interval", () => {
    assert.equal(highest([{ values: [9, null, 1] }, { values: [2] }]), 9);
    assert.equal(highest([{ values: [2], interval: { high: [5] } }]), 5);
  });

  it("show idleness as zero, but not a moment too short to hold a sample", () => {
    const point = (observed_ns, samples) => ({
      observed_ns,
      detail: { samples, bytes: { estimate: samples * 10 } },
    });
    assert.deepEqual(rates([point(5e9, 0), point(1e7, 0), point(1e8, 2)], "bytes", "estimate"), [
      0,
      null,
      200,
    ]);
  });

  it("hatch what no step observed", () => {
    const steps = [true, false, true, true, false].map((gap, i) => ({ from: i, to: i + 1, gap }));
    assert.deepEqual(gapsIn({ from: 0, to: 7 }, steps), [
      { from: 0, to: 1 },
      { from: 2, to: 4 },
      { from: 5, to: 7 },
    ]);
  });
});

describe("an instance's health", () => {
  it("tells silence from an end", () => {
    const seen = (seconds) => ({
      source: "live",
      last_seen: new Date(NOW - seconds * 1000).toISOString(),
    });
    assert.deepEqual(health(seen(10), NOW), ["Live", "good"]);
    assert.deepEqual(health(seen(60), NOW), ["Silent", "warning"]);
    assert.equal(health({ ...seen(1), end_reason: "oom_killed" }, NOW)[1], "critical");
  });
});
