import { asList, asObject, asText, isObject, type JsonObject } from "../json/json";
import { getIn, setIn, type Path } from "../json/path";

export type PortKind =
  | "next"
  | "then"
  | "else"
  | "case"
  | "default"
  | "branch"
  | "body"
  | "except"
  | "on_timeout"
  | "on_limit"
  | "spare";

/** One way out of a node. */
export interface Port {
  id: string;
  kind: PortKind;
  /** Where the node holds the link. For a spare port, the list that a link would grow. */
  path: Path;
  target: string;
  /** What tells this port from others of its kind. */
  caption: string;
}

export function portsOf(node: JsonObject): Port[] {
  const port = (kind: PortKind, path: Path = [kind], caption = ""): Port => ({
    id: path.join("-"),
    kind,
    path,
    caption,
    target: asText(getIn(node, path)),
  });
  switch (node.type) {
    case "terminal":
      return [];
    case "condition":
      return [port("then"), port("else")];
    case "switch":
      return [
        ...asList(node.cases).map((_, i) => port("case", ["cases", i, "next"], String(i + 1))),
        port("spare", ["cases"]),
        port("default"),
      ];
    case "parallel":
      return [
        ...asList(node.branches).map((branch, i) =>
          isObject(branch)
            ? port("branch", ["branches", i, "entry"], asText(branch.id))
            : port("branch", ["branches", i], asText(branch)),
        ),
        port("spare", ["branches"]),
        port("next"),
      ];
    case "map":
      return [port("body"), port("next")];
    case "try":
      return [
        port("body"),
        ...asList(node.except).map((handler, i) => {
          const errors = asList(asObject(handler).error_equals).map(asText).join(", ");
          return port("except", ["except", i, "next"], errors === "*" ? "" : errors);
        }),
        port("spare", ["except"]),
        port("next"),
      ];
    case "wait":
      return node.timeout != null || node.on_timeout != null
        ? [port("next"), port("on_timeout")]
        : [port("next")];
    case "agent":
      return [port("next"), port("on_limit")];
    default:
      return [port("next")];
  }
}

export const opensRegion = (port: Port) => port.kind === "body" || port.kind === "branch";

/** The port by which a road goes on through a node that is put in the middle of it. */
export const onwardPort = (ports: Port[]) =>
  ports.find(({ kind }) => kind === "next" || kind === "then" || kind === "default");

export const newCase = (next: string | null) => ({ when: "true", next });
export const newHandler = (next: string | null) => ({ error_equals: ["*"], next });

/** `node` with `port` leading to `target`, or nowhere. */
export function link(node: JsonObject, port: Port, target: string | null): JsonObject {
  if (port.kind === "spare") {
    const [list] = port.path;
    const item =
      list === "cases" ? newCase(target) : list === "except" ? newHandler(target) : target;
    return setIn(node, port.path, [...asList(getIn(node, port.path)), item]);
  }
  // A branch is nothing but its link, while a case or a handler has more worth keeping.
  if (target === null && port.kind === "branch") {
    return setIn(node, port.path.slice(0, 2), undefined);
  }
  return setIn(node, port.path, target);
}

/** `node` with each link that `change` has an answer for led elsewhere, or cut by `null`. */
export function relink(node: JsonObject, change: (port: Port) => string | null | undefined) {
  // From the last port, so that removing a branch does not move those still to come.
  return portsOf(node).reduceRight((result, port) => {
    const target = port.target ? change(port) : undefined;
    return target === undefined ? result : link(result, port, target);
  }, node);
}
