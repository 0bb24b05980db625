// Text with `{variable}` in it, and the expression that a graph holds for it.
import { tryParseJson } from "../json/json";
import { NAME, readPath, writePath } from "./expressions";

const PATH = String.raw`${NAME}(?:\.${NAME})*`;
const BRACED = new RegExp(String.raw`\{(${PATH})\}`, "gu");
/** Doubled braces stand for themselves. */
const MARK = new RegExp(String.raw`\{(\{${PATH}\})\}|\{(${PATH})\}|%`, "gu");

/** Text with no variable in it stays a literal, and any other becomes an expression. */
export function compileText(text: string): { literal: string } | { expression: string } {
  const paths: string[] = [];
  const format = text.replace(MARK, (_, kept?: string, path?: string) => {
    if (path === undefined) return kept ?? "%%";
    paths.push(writePath(path));
    return "%s";
  });
  return paths.length
    ? { expression: `${JSON.stringify(format)}.format([${paths.join(", ")}])` }
    : { literal: format.replaceAll("%%", "%") };
}

export const textOfLiteral = (literal: string) => literal.replace(BRACED, "{$&}");

/** The text that compiles to `expression`, if any does. */
export function textOfExpression(expression: string): string | undefined {
  const [, quoted = "", list = ""] = /^(".*")\.format\(\[(.+)\]\)$/s.exec(expression) ?? [];
  const format = tryParseJson(quoted);
  if (typeof format !== "string") return undefined;
  const paths = list.split(", ").map((each) => readPath(each));
  const text = textOfLiteral(format).replace(/%[%s]/g, (clause) =>
    clause === "%%" ? "%" : `{${paths.shift() ?? ""}}`,
  );
  const again = compileText(text);
  return "expression" in again && again.expression === expression ? text : undefined;
}

const PLACEHOLDER = new RegExp(String.raw`\{\{|\{(${NAME})(?=[}:!])`, "gu");

/** The names that `TemplateStage` fills in, which it takes from its other arguments. */
export const placeholdersOf = (template: string) => [
  ...new Set(Array.from(template.matchAll(PLACEHOLDER), ([, name]) => name ?? []).flat()),
];
