// Answers come back in any order. These two keep them in the order of the asking.

/** Each call takes the turn from the one before, and returns a test of whether it still has it. */
export function turns() {
  let latest = 0;
  return () => {
    const mine = ++latest;
    return () => mine === latest;
  };
}

/** Runs each task once those before it have ended, well or not. */
export function queue() {
  let last: Promise<unknown> = Promise.resolve();
  return <T>(task: () => Promise<T>) => {
    const result = last.then(task);
    last = result.catch(() => null);
    return result;
  };
}
