// Colours and completion for CEL. Whether an expression is right is for the server to say.
import type { Completion, CompletionContext, CompletionResult } from "@codemirror/autocomplete";
import { StreamLanguage } from "@codemirror/language";

const TOKENS: [RegExp, string | null][] = [
  [/^[rb]{0,2}("(\\.|[^"\\])*"?|'(\\.|[^'\\])*'?)/i, "string"],
  [/^\/\/.*/, "comment"],
  [/^(0x[\da-f]+|\d+(\.\d+)?(e[+-]?\d+)?)u?/i, "number"],
  [/^(true|false|null|in)(?![\p{L}\d_])/u, "keyword"],
  [/^(vars|output|item)(?![\p{L}\d_])/u, "typeName"],
  [/^[\p{L}_][\p{L}\d_]*/u, null],
];

export const celLanguage = StreamLanguage.define({
  token(stream) {
    const token = TOKENS.find(([pattern]) => stream.match(pattern));
    if (!token) stream.next();
    return token?.[1] ?? null;
  },
});

const FUNCTIONS = "size has int double string bool type timestamp duration".split(" ");
const METHODS = [
  ..."all exists exists_one filter map size contains startsWith endsWith matches".split(" "),
  ..."join split replace trim substring indexOf lowerAscii upperAscii orValue".split(" "),
];

/** The list stays in force while a word is typed on. One that is being made anew ignores a pick. */
const validFor = /^[\p{L}\d_]*$/u;

const options = (labels: readonly string[], type: string): Completion[] =>
  labels.map((label) => ({ label, type }));

/** `roots` maps each name that an expression can start from, such as `vars`, to its fields. */
export function completeCel(
  context: CompletionContext,
  roots: ReadonlyMap<string, readonly string[]>,
): CompletionResult | null {
  const before = context.state.sliceDoc(Math.max(0, context.pos - 200), context.pos);
  const [, owner, word = ""] = /(?:([\p{L}\d_]*)\.)?([\p{L}\d_]*)$/u.exec(before) ?? [];
  const from = context.pos - word.length;
  if (owner !== undefined) {
    const fields = roots.get(owner);
    if (/^\d+$/.test(owner)) return null;
    return {
      from,
      validFor,
      options: fields ? options(fields, "variable") : options(METHODS, "function"),
    };
  }
  if (!context.explicit && !/^\p{L}/u.test(word)) return null;
  const paths = [...roots].flatMap(([root, fields]) => fields.map((field) => `${root}.${field}`));
  return {
    from,
    validFor,
    options: [...options(paths, "variable"), ...options(FUNCTIONS, "function")],
  };
}
