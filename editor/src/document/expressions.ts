// Where a CEL expression names a variable. Whether it is right is for the server to say.

export const NAME = String.raw`[\p{XID_Start}_]\p{XID_Continue}*`;

const WHOLE_NAME = new RegExp(`^${NAME}$`, "u");
export const isName = (text: string) => WHOLE_NAME.test(text);

/** Only these may follow a dot. */
const isPlain = (name: string) => /^(?!(true|false|null|in)$)[A-Za-z_]\w*$/.test(name);

const member = (name: string, optional = "") =>
  isPlain(name) ? `.${optional}${name}` : `[${optional}${JSON.stringify(name)}]`;

/** The expression that reads `ticket.subject`. */
export const writePath = (path: string, root = "vars") =>
  `${root}${path
    .split(".")
    .map((name) => member(name))
    .join("")}`;

/** The other way round, for an expression that is nothing but such a path. */
export function readPath(expression: string, root = "vars"): string | undefined {
  const dotted = expression.trim().replace(/\[(["'])([^.]*?)\1\]/g, ".$2");
  const [first, ...names] = dotted.split(".");
  return first === root && names.length && names.every(isName) ? names.join(".") : undefined;
}

const QUOTES = ['"""', "'''", '"', "'"].join("|");
const TOKEN = new RegExp(
  [
    String.raw`(?<![\w.])vars\s*(?<lead>\.\??\s*\x60?)(?<dotted>${NAME})(?<tick>\x60?)(?!\p{XID_Continue}|\s*\()`,
    String.raw`(?<![\w.])vars\s*\[\s*\??\s*(?<open>["'])(?<indexed>${NAME})\k<open>\s*\]`,
    String.raw`(?<key>["'])(?<tested>${NAME})\k<key>\s*in\s+vars\b(?!\s*[.[])`,
    // Texts and comments are matched only to be passed over.
    String.raw`(?<!\w)[bB]?[rR](?<raw>${QUOTES}).*?\k<raw>`,
    String.raw`(?<quote>${QUOTES})(?:\\.|[^\\])*?\k<quote>`,
    String.raw`//[^\n]*`,
  ].join("|"),
  "gsu",
);

const nameIn = ({ groups }: RegExpExecArray) => groups?.dotted ?? groups?.indexed ?? groups?.tested;

export const variablesIn = (source: string) => [
  ...new Set(Array.from(source.matchAll(TOKEN), (token) => nameIn(token) ?? []).flat()),
];

export function renameIn(source: string, from: string, to: string): string {
  // From the end, so that the places still to come do not move.
  return [...source.matchAll(TOKEN)].reduceRight((result, token) => {
    if (nameIn(token) !== from) return result;
    const [text, end] = [token[0], token.index + token[0].length];
    const optional = text.includes("?") ? "?" : "";
    // `has` takes only a field after a dot.
    const tested = /\bhas\s*\(\s*$/.exec(source.slice(0, token.index));
    const closed = /^\s*\)/.exec(result.slice(end));
    if (tested && closed && !isPlain(to)) {
      const test = `(${JSON.stringify(to)} in vars)`;
      return result.slice(0, tested.index) + test + result.slice(end + closed[0].length);
    }
    const renamed = token.groups?.tested
      ? text.replace(from, () => to)
      : `vars${member(to, optional)}`;
    return result.slice(0, token.index) + renamed + result.slice(end);
  }, source);
}
