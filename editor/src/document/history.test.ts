import { expect, test } from "vitest";
import { begin, record, redo, undo } from "./history";

test("typing is undone a burst at a time", () => {
  let history = record(begin(""), "a", "field", 0);
  history = record(history, "ab", "field", 500);
  history = record(history, "abc", "field", 5000);
  history = record(history, "abc!", "other", 5001);
  expect(history.past).toEqual(["", "ab", "abc"]);
});

test("an edit after an undo drops the redo, and joins no earlier burst", () => {
  const undone = undo(record(record(begin(0), 1), 2, "field", 0));
  expect(redo(undone).present).toBe(2);
  expect(record(undone, 3, "field", 1)).toMatchObject({ past: [0, 1], future: [] });
});
