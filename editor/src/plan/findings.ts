// The server's problems, tied to the nodes that they are about. Nothing is judged here.
import type { Problem, Reserve, Verdict } from "../api/types";
import { graphAt, keyOf, placeOf, type GraphNode, type Scope } from "../document/graph";
import type { Json, JsonObject } from "../json/json";
import { fromPointer, getIn } from "../json/path";

export interface Finding extends Problem {
  plan: string;
  scope: Scope;
  about: GraphNode | undefined;
  /** The pointer from the top of the graph at `scope`, and what stood there when it was checked. */
  path: string[];
  value: Json | undefined;
}

export interface Report {
  verdict: Verdict;
  /** Errors first. */
  findings: Finding[];
  byPlace: Map<string, Finding[]>;
  reserves: Map<string, Reserve>;
}

export function readVerdict(document: JsonObject, verdict: Verdict): Report {
  const findings = [...verdict.problems, ...verdict.warnings].map((problem) => ({
    ...problem,
    ...locate(document, problem),
    plan: verdict.plan,
  }));
  const byPlace = Map.groupBy(findings, ({ scope, about }) => placeOf(scope, about?.key ?? ""));
  const reserves = new Map(
    verdict.estimate?.nodes.map((n) => [reserveKey(n.subpipeline, n.node), n.reserve]),
  );
  return { verdict, findings, byPlace, reserves };
}

export const reserveKey = (subpipeline: string | null | undefined, id: string) =>
  placeOf(subpipeline == null ? [] : [subpipeline], keyOf(id));

function locate(document: JsonObject, problem: Problem) {
  const path = fromPointer(problem.pointer);
  const scope: string[] = [];
  while (path[0] === "subpipelines" && path[1] !== undefined) {
    scope.push(path[1]);
    path.splice(0, 2);
  }
  const graph = graphAt(document, scope);
  const pointedAt = path[0] === "nodes" ? graph.nodes[Number(path[1])] : undefined;
  const about = pointedAt ?? graph.byId.get(problem.node ?? "");
  return { scope, about, path, value: getIn(graph.json, path) };
}

export const isRefusal = (finding: Finding) =>
  finding.severity === "error" && /_(not_allowed|exceeded)$/.test(finding.code);

/** The offset in `source` that a problem with that expression names, if it names one. */
export function offsetIn(source: string, problem: Problem): number | undefined {
  if (!problem.position) return undefined;
  const [line, column] = problem.position;
  const lines = source.split("\n").slice(0, line);
  // The server counts code points, and the editor UTF-16 units.
  const start = Array.from(lines.pop() ?? "").slice(0, column - 1);
  return [...lines, start.join("")].join("\n").length;
}
