import { asList, entries, isObject, objectOf, type Json } from "./json";

export type Path = readonly (string | number)[];

export function getIn(root: Json | undefined, path: Path): Json | undefined {
  let value = root;
  for (const key of path) {
    if (Array.isArray(value)) value = value[Number(key)];
    else value = isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
  }
  return value;
}

/** A copy of `root` that shares all but the way to `path`. `undefined` removes what is there. */
export function setIn<T extends Json>(root: T, path: Path, value: Json | undefined): T {
  return getIn(root, path) === value ? root : (replaced(root, path, value) as T);
}

function replaced(parent: Json | undefined, path: Path, value: Json | undefined): Json | undefined {
  const [key, ...rest] = path;
  if (key === undefined) return value;
  const child = replaced(getIn(parent, [key]), rest, value);
  if (typeof key === "number") {
    return asList(parent).toSpliced(key, 1, ...(child === undefined ? [] : [child]));
  }
  if (child === undefined) return objectOf(entries(parent).filter(([name]) => name !== key));
  return objectOf([...entries(parent), [key, child]]);
}

/** `object` with the key `from` turned into `to`, in the same place. */
export const renameKey = (object: Json | undefined, from: string, to: string) =>
  objectOf(entries(object).map(([key, value]) => [key === from ? to : key, value]));

export const toPointer = (path: Path) =>
  path.map((key) => `/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");

export const fromPointer = (pointer: string) =>
  pointer
    .split("/")
    .slice(1)
    .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));

export const isWithin = (pointer: string, outer: string) =>
  pointer === outer || pointer.startsWith(`${outer}/`);
