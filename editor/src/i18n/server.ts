// A run's errors are in English. These are the page's words for them by class, and for a status.

export interface ServerWords {
  /** By the class of an error, and by the status of a refusal: headings for what the server says. */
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
