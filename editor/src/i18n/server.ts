// The server speaks English. These are the page's words for what it says by code, class or status.

/** What a problem's pointer leads to in the document. */
export interface Facts {
  /** The stage of the node, where it has one. */
  stage: string;
  /** The pointer's last key, and the text that stands there. */
  key: string;
  value: string;
}

export interface ServerWords {
  /** For a field that the server refuses and the user has yet to fill in. */
  unlinked: (port: string) => string;
  unfilled: (field: string) => string;
  /** By code: sentences that stand in for the server's. */
  problems: Record<string, (facts: Facts) => string>;
  /** By code: headings, where only the server's sentence has the particulars. It follows them. */
  problemKinds: Record<string, string>;
  /** By code: stand-ins for the hints that are the same every time. */
  hints: Record<string, string>;
  /** By the class of an error, and by the status of a refusal: headings again. */
  errors: Record<string, string>;
}

/** The keys come from outside, and "constructor" is one that a stage's error could have. */
export const lookUp = <T>(table: Record<string, T>, key: string) =>
  Object.hasOwn(table, key) ? table[key] : undefined;

/** The class of an error that the server wrote as `Class: message`, and the message. */
export function splitError(error: string) {
  const [, name = "", message = error] = /^(\w+): (.*)$/s.exec(error) ?? [];
  return { name, message };
}
