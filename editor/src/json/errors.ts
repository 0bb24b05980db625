import type { Words } from "../i18n/en";
import { isObject, parseJson } from "./json";

/** Why `source` is no JSON object, and where. */
export function faultIn(source: string, t: Words): { message: string; offset: number } | undefined {
  try {
    return isObject(parseJson(source)) ? undefined : { message: t.json.notAnObject, offset: 0 };
  } catch (error) {
    const said = error instanceof Error ? error.message : String(error);
    const [, cause = said, position = "0"] = /^(.*) at position (\d+)$/s.exec(said) ?? [];
    const offset = Math.min(Number(position), source.length);
    const lines = source.slice(0, offset).split("\n");
    const [, repeated] = /^Duplicate key '(.*)'/s.exec(cause) ?? [];
    const other = offset === source.length ? t.json.cutShort : t.json.unexpected(cause);
    const why = repeated === undefined ? other : t.json.repeated(repeated);
    return { message: t.json.fault(lines.length, (lines.at(-1)?.length ?? 0) + 1, why), offset };
  }
}
