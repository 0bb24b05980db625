// The server's problems, tied to the nodes that they are about. Nothing is judged here.
import type { Problem, Reserve, Verdict } from "../api/types";
import {
  graphAt,
  keyOf,
  nodeAt,
  placeOf,
  scopeOf,
  type GraphNode,
  type Scope,
} from "../document/graph";
import { asText, type JsonObject } from "../json/json";
import { fromPointer } from "../json/path";

export interface Finding extends Problem {
  scope: Scope;
  about: GraphNode | undefined;
}

export interface Report {
  verdict: Verdict;
  /** Errors first. */
  findings: Finding[];
  byPlace: Map<string, Finding[]>;
  reserves: Map<string, Reserve>;
}

/** The server checks a graph without its triggers, and so misses the variables `given` by them. */
export function readVerdict(document: JsonObject, verdict: Verdict, given: string[]): Report {
  const isGiven = ({ code, params, scope }: Finding) =>
    code === "unwritten_variable" && !scope.length && given.includes(asText(params.variable));
  const findings = [...verdict.problems, ...verdict.warnings]
    .map((problem) => ({
      ...problem,
      ...locate(document, problem),
    }))
    .filter((finding) => !isGiven(finding));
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
  const scope = scopeOf(path);
  const about = nodeAt(document, path) ?? graphAt(document, scope).byId.get(problem.node ?? "");
  return { scope, about };
}

/** The server has worded it, in the page's language. */
export const inFull = ({ message, hint }: Problem) => (hint ? `${message} — ${hint}` : message);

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
