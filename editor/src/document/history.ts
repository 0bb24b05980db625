const DEPTH = 200;
const BURST_MS = 1000;

export interface History<T> {
  past: readonly T[];
  present: T;
  future: readonly T[];
  /** The last change, if more of its kind may still join it. */
  burst?: { name: string; at: number };
}

export const begin = <T>(present: T): History<T> => ({ past: [], present, future: [] });

/** Changes that share a `burst` name and follow closely, like typing, are undone together. */
export function record<T>(history: History<T>, present: T, burst?: string, at = Date.now()) {
  if (present === history.present) return history;
  const last = history.burst;
  const joins = last !== undefined && last.name === burst && at - last.at < BURST_MS;
  const past = joins ? history.past : [...history.past, history.present].slice(-DEPTH);
  return { past, present, future: [], ...(burst !== undefined && { burst: { name: burst, at } }) };
}

export function undo<T>(history: History<T>): History<T> {
  const { past, present, future } = history;
  const previous = past.at(-1);
  if (previous === undefined) return history;
  return { past: past.slice(0, -1), present: previous, future: [present, ...future] };
}

export function redo<T>(history: History<T>): History<T> {
  const [next, ...future] = history.future;
  if (next === undefined) return history;
  return { past: [...history.past, history.present], present: next, future };
}
