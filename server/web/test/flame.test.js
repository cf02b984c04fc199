import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { findFrame, isRest, visibleCells } from "../src/flame/cells.ts";
import { neighboursOf } from "../src/flame/neighbours.ts";
import { buildFrames, search } from "../src/flame/tree.ts";

describe("flame graphs", () => {
  const nodes = (...rows) => rows.map(([depth, name, total]) => ({ depth, name, total }));
  const framesOf = (...rows) => buildFrames([["value", nodes(...rows), 1]]);

  it("count a recursive match once", () => {
    const frames = framesOf(
      [0, "total", 10],
      [1, "a.Walk", 6],
      [2, "a.Walk", 5],
      [1, "b", 4],
      [2, "c[]", 1],
    );
    assert.equal(search(frames, "walk").share, 0.6);
    assert.equal(search(frames, "WALK | c[").frames.size, 3);
  });

  it("keep frames that only one side of a diff has", () => {
    const frames = buildFrames([
      ["value", nodes([0, "total", 4], [1, "new", 4]), 1],
      ["base", nodes([0, "total", 2], [1, "gone", 2]), 10],
    ]);
    assert.deepEqual(
      frames.map(({ name, value, base }) => [name, value, base]),
      [
        ["total", 4, 20],
        ["new", 4, 0],
        ["gone", 0, 20],
      ],
    );
  });

  it("account for the frames that they do not draw, and can reach every one", () => {
    const leaves = Array.from({ length: 5000 }, (_, i) => [1, `leaf${i}`, 1]);
    const frames = framesOf([0, "total", 5000], ...leaves);
    const reached = new Set();
    for (let focus = frames[0]; focus;) {
      const top = visibleCells(focus, 1 / 400, 100);
      const { value, children } = top.fade ? top.children[0] : top;
      assert.ok(children.length <= 151);
      assert.equal(
        children.reduce((sum, child) => sum + child.value, 0),
        value,
      );
      const drawn = children.map(({ frame }) => frame);
      for (const frame of drawn) if (!isRest(frame)) reached.add(frame);
      const rest = drawn.find(isRest);
      focus = rest && findFrame(frames, rest.id);
    }
    assert.equal(reached.size, 5000);
  });

  it("fold each run of library frames into its first, and merge what it calls", () => {
    const stacks = nodes(
      [0, "total", 9],
      [1, "Thread.run", 9],
      [2, "Valve.a", 5],
      [3, "shop.serve", 5],
      [2, "Valve.b", 4],
      [3, "Filter.c", 4],
      [4, "shop.serve", 3],
      [5, "String.format", 2],
    ).map((node) => ({ ...node, tier: node.name.startsWith("shop") ? "application" : "library" }));
    assert.deepEqual(
      buildFrames([["value", stacks, 1]], true).map(({ name, value, folded }) => [
        name,
        value,
        folded,
      ]),
      [
        ["total", 9, undefined],
        ["Thread.run", 9, 2],
        ["shop.serve", 8, undefined],
        ["String.format", 2, undefined],
      ],
    );
  });

  it("add up a method's callers and callees by line, counting a recursive stack once", () => {
    const stacks = [
      [0, "total", 10, 0],
      [1, "main:1", 6, 0],
      [2, "walk:7", 6, 0],
      [3, "walk:7", 6, 0],
      [4, "walk:9", 6, 2],
      [5, "copy:3", 4, 4],
      [1, "other:2", 4, 0],
      [2, "walk:9", 4, 0],
      [3, "copy:5", 4, 4],
    ].map(([depth, name, total, self]) => ({ depth, name, total, self }));
    const { total, callers, callees } = neighboursOf(stacks, "walk");
    const brief = (calls) =>
      calls.map(({ name = "itself", line, value }) =>
        [name, line, value].filter(Boolean).join(" "),
      );
    assert.equal(total, 10);
    assert.deepEqual(brief(callers), ["main:1 6", "walk:7 6", "other:2 4"]);
    assert.deepEqual(brief(callees), ["copy 9 8", "walk 7 6", "itself 9 2"]);
  });

  it("take stacks deeper than the call stack", () => {
    const frames = framesOf(...Array.from({ length: 20_000 }, (_, depth) => [depth, "recurse", 1]));
    assert.equal(search(frames, "rec").share, 1);
    assert.equal(visibleCells(frames.at(-1), 0.01, 100).frame, frames[0]);
  });
});
