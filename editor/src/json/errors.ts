/** Where `parseJson` gave up in `source`, and why. */
export function syntaxError(error: unknown, source: string) {
  const said = error instanceof Error ? error.message : String(error);
  const [, cause = said, position = "0"] = /^(.*) at position (\d+)$/s.exec(said) ?? [];
  const offset = Math.min(Number(position), source.length);
  const lines = source.slice(0, offset).split("\n");
  return { cause, offset, line: lines.length, column: (lines.at(-1)?.length ?? 0) + 1 };
}
