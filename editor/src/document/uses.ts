// Every place where a node reads or writes a variable.
import { asList, asObject, asText, entries, isObject, keys, objectOf } from "../json/json";
import type { Json, JsonObject } from "../json/json";
import { getIn, setIn, type Path } from "../json/path";
import { variablesIn } from "./expressions";

export const isComputed = (key: string) => key.endsWith(".$");
export const plainName = (key: string) => (isComputed(key) ? key.slice(0, -2) : key);

/** `["a"]` is short for `{"a": "a"}`. */
export const asMapping = (value: Json | undefined): JsonObject =>
  Array.isArray(value) ? objectOf(value.map((name) => [asText(name), name])) : asObject(value);

/** `mapping` as a list, if `before` was one and it still can be. */
export const inFormOf = (before: Json | undefined, mapping: JsonObject): Json =>
  Array.isArray(before) && entries(mapping).every(([key, value]) => key === value)
    ? keys(mapping)
    : mapping;

/** `setIn` for a path whose last step may lead into such a list. */
export function setEntry(document: JsonObject, path: Path, value: Json | undefined) {
  const [holder, key = ""] = [path.slice(0, -1), path.at(-1)];
  const before = getIn(document, holder);
  if (!Array.isArray(before) || typeof key === "number") return setIn(document, path, value);
  return setIn(document, holder, inFormOf(before, setIn(asMapping(before), [key], value)));
}

/**
 * When, in a visit of its node, a use happens: on arrival, as a pass of the body begins or ends,
 * as a handler begins, once the work is done, or as the road goes on.
 */
export type Moment = "arrive" | "enter" | "collect" | "catch" | "finish" | "leave";

export interface Use {
  name: string;
  role: "reads" | "writes";
  moment: Moment;
  /** From the node. In a list that is short for a mapping, the last step is the mapping's key. */
  path: Path;
  /** Which part of what stands at `path` holds the name. */
  part: "key" | "value" | "expression";
}

type When = Pick<Use, "role" | "moment">;
const reads = (moment: Moment = "arrive"): When => ({ role: "reads", moment });
const writes = (moment: Moment = "finish"): When => ({ role: "writes", moment });

const known = new WeakMap<JsonObject, Use[]>();

export function usesOf(node: JsonObject): Use[] {
  let uses = known.get(node);
  if (!uses) known.set(node, (uses = findUses(node).filter(({ name }) => name)));
  return uses;
}

function findUses(node: JsonObject): Use[] {
  const name = (path: Path, when: When, otherwise = ""): Use => ({
    name: asText(getIn(node, path) ?? otherwise),
    path,
    part: "value",
    ...when,
  });
  const expression = (path: Path, when = reads()) =>
    variablesIn(asText(getIn(node, path))).map((name): Use => ({
      name,
      path,
      part: "expression",
      ...when,
    }));
  const each = (field: string, find: (path: Path) => Use | Use[]) =>
    asList(node[field]).flatMap((_, i) => find([field, i]));
  /** A key that ends in `.$` has an expression for its value, and `computed` says what it is itself. */
  const pairs = (holder: Path, sides: { key?: When; value?: When; computed?: When }, at?: When) =>
    entries(asMapping(getIn(node, holder))).flatMap(([key, value]): Use[] => {
      const path = [...holder, key];
      const side = (part: Use["part"], name: string, when?: When) =>
        when ? [{ name, path, part, ...when }] : [];
      return isComputed(key)
        ? [...expression(path, at), ...side("key", plainName(key), sides.computed)]
        : [...side("value", asText(value), sides.value), ...side("key", key, sides.key)];
    });
  const bindings = (path: Path) => [
    ...pairs([...path, "const"], {}),
    ...pairs([...path, "vars"], { value: reads() }),
  ];

  // No field means two things, so there is no need to ask for the node's type.
  return [
    ...["condition", "items", ...keys(node).filter(isComputed)].flatMap((key) => expression([key])),
    ...each("cases", (path) => expression([...path, "when"])),
    ...["artifacts", "show"].flatMap((field) => each(field, (path) => name(path, reads()))),
    ...bindings(["arguments"]),
    ...each("tools", (path) => (isObject(getIn(node, path)) ? bindings(path) : [])),
    ...pairs(["inputs"], { value: reads() }),
    ...pairs(["variables"], { key: writes(), computed: writes() }, reads("leave")),
    ...pairs(["outputs"], { value: writes(), computed: writes() }),
    ...pairs(["artifact_outputs"], { key: writes() }),
    name(["result_output"], writes()),
    name(["item_var"], writes("enter"), node.type === "map" ? "item" : ""),
    name(["index_var"], writes("enter")),
    ...pairs(["collect"], { key: reads("collect"), value: writes() }),
    ...each("except", (path) => name([...path, "result_var"], writes("catch"))),
    ...each("consume", (path) => name(path, reads("leave"))),
    ...pairs(["expose"], { key: reads("leave"), value: writes("leave") }),
  ];
}
