import { expect, test } from "vitest";
import { large } from "../../e2e/support/graphs";
import { keyOf, readGraph } from "../document/graph";
import type { JsonObject } from "../json/json";
import { overlap, union } from "./geometry";
import { blocksAround } from "./regions";
import { findLane } from "./route";
import { sceneOf } from "./scene";

const scene = (nodes: JsonObject[]) => sceneOf(readGraph({ nodes }));
const owners = (nodes: JsonObject[]) =>
  [...scene(nodes).owners].map(([node, block]) => `${node.slice(1)} in ${block.slice(1)}`).sort();

test("a body ends where the block's next begins, also inside a cycle", () => {
  expect(
    owners([
      { id: "each", type: "map", body: "guard", next: "again" },
      { id: "guard", type: "try", body: "risky", except: [{ next: "handle" }] },
      { id: "risky", next: "again" },
      { id: "handle" },
      { id: "again", type: "condition", then: "each" },
    ]),
  ).toEqual(["guard in each", "handle in each", "risky in guard"]);
});

test("two blocks that hold each other still make a tree", () => {
  const nodes = [
    { id: "a", type: "map", body: "b" },
    { id: "b", type: "map", body: "a" },
  ];
  expect(owners(nodes)).toEqual(["b in a"]);
});

test("arranged cards cover neither each other nor a body that they are not in", () => {
  const { cards, regions, owners } = sceneOf(readGraph(large(200) as JsonObject));
  const covered = [...cards].flatMap(([key, box]) => {
    const foreign = [...regions].filter(([block]) => !blocksAround(key, owners).includes(block));
    const others = [...[...cards].filter(([other]) => other !== key), ...foreign];
    return others.filter(([, other]) => overlap(box, other));
  });
  expect([cards.size, regions.size, covered]).toEqual([202, 40, []]);
});

test("roads lie in the order of their ports", () => {
  const { cards } = scene([
    { id: "c", type: "condition", then: "yes", else: "no" },
    { id: "no" },
    { id: "yes" },
  ]);
  expect(cards.get(keyOf("yes"))?.x).toBeLessThan(cards.get(keyOf("no"))?.x ?? 0);
});

test("a long chain goes on in further columns", () => {
  const nodes = Array.from({ length: 500 }, (_, i) => ({ id: `${i}`, next: `${i + 1}` }));
  expect(union(scene(nodes).cards.values()).height).toBeLessThan(3500);
});

test("a node with a position keeps it, and one without stands clear", () => {
  const { cards } = scene([{ id: "a", metadata: { ui: { x: 5, y: 7 } } }, { id: "b" }]);
  const [a, b] = cards.values();
  expect(a).toMatchObject({ x: 5, y: 7 });
  expect(a && b && overlap(a, b)).toBe(false);
});

test("a link goes round a card that is in its way", () => {
  const at = (id: string, y: number) => ({ id, metadata: { ui: { x: 0, y } } });
  const ends = {
    source: keyOf("a"),
    target: keyOf("c"),
    from: { x: 100, y: 60 },
    to: { x: 100, y: 300 },
  };
  expect(findLane(scene([at("a", 0), at("c", 300)]), ends)).toBe(100);
  expect(findLane(scene([at("a", 0), at("b", 150), at("c", 300)]), ends)).toBeLessThan(0);
});
