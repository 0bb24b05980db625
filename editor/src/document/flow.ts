// The ways by which a variable's value can travel through a graph.
import { startOf, targetOf, type Graph, type GraphNode } from "./graph";
import { opensRegion } from "./ports";
import type { Moment } from "./uses";

/** A moment in the visit of one node. */
export type Spot = `${string}:${Moment}`;
export const spotOf = (node: GraphNode, moment: Moment): Spot => `${node.key}:${moment}`;

export interface Flow {
  after: ReadonlyMap<Spot, Spot[]>;
  before: ReadonlyMap<Spot, Spot[]>;
}

/** Where a road goes on when it ends, and when a node of it fails. */
interface Exits {
  end?: Spot;
  error?: Spot;
}

const flows = new WeakMap<Graph, Flow>();

export function flowOf(graph: Graph): Flow {
  let flow = flows.get(graph);
  if (!flow) flows.set(graph, (flow = trace(graph)));
  return flow;
}

function trace(graph: Graph): Flow {
  const flow = { after: new Map<Spot, Spot[]>(), before: new Map<Spot, Spot[]>() };
  function join(from: Spot, to: Spot | undefined) {
    if (!to) return;
    flow.after.set(from, [...(flow.after.get(from) ?? []), to]);
    if (!flow.before.get(to)?.push(from)) flow.before.set(to, [from]);
  }

  const seen = new Set<GraphNode>();
  // A body is walked after the road that its block stands on, which keeps the nodes that they share.
  const roads: [GraphNode, Exits][] = [];
  function walk(first: GraphNode, exits: Exits) {
    const road = [first];
    for (const node of road) {
      if (seen.has(node)) continue;
      seen.add(node);
      const at = (moment: Moment) => spotOf(node, moment);
      const inside = {
        end: at(node.type === "map" ? "collect" : "finish"),
        error: node.type === "try" ? at("catch") : undefined,
      };
      if (node.type !== "try" && node.type !== "parallel") join(at("arrive"), at("finish"));
      join(at("arrive"), at("enter"));
      join(at("enter"), inside.error);
      join(at("finish"), at("leave"));
      join(at("leave"), exits.error);
      for (const port of node.ports) {
        const target = targetOf(graph, port);
        const to = target && spotOf(target, "arrive");
        if (opensRegion(port)) {
          join(at("enter"), to ?? inside.end);
          if (target) roads.push([target, inside]);
        } else if (port.kind === "except") {
          join(at("catch"), to);
          if (target) roads.push([target, { ...exits, end: inside.end }]);
        } else if (port.kind !== "spare") {
          join(at("leave"), to ?? exits.end);
          if (target) road.push(target);
        }
      }
      if (node.type === "parallel" && !node.ports.some(opensRegion)) join(at("enter"), inside.end);
    }
  }

  for (const first of [startOf(graph) ?? [], graph.nodes].flat()) {
    roads.push([first, {}]);
    for (const road of roads) walk(...road);
    roads.length = 0;
  }
  return flow;
}

/** The spots that `links` lead to from `first`, nearest first. The way ends at one that `stops`. */
export function reachedFrom(first: Spot[], links: Flow["after"], stops?: (spot: Spot) => boolean) {
  const reached = new Set(first);
  for (const spot of reached) {
    if (!stops?.(spot)) for (const next of links.get(spot) ?? []) reached.add(next);
  }
  return reached;
}
