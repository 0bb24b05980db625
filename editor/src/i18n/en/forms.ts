import { count } from "./formats";

export const forms = {
  schema: {
    minimum: (n: number) => `at least ${n}`,
    exclusiveMinimum: (n: number) => `more than ${n}`,
    maximum: (n: number) => `at most ${n}`,
    exclusiveMaximum: (n: number) => `less than ${n}`,
    outside: (bounds: string) => `This must be ${bounds}.`,
    tooLong: (n: number) =>
      `This can have at most ${count(n, { one: "character", other: "characters" })}.`,
    notAChoice: "This is not one of the choices.",
    expected: {
      string: "This must be text.",
      boolean: "This must be true or false.",
      integer: "This must be a whole number.",
      number: "This must be a number, such as 12.5.",
      array: 'This must be a list, such as ["a", "b"].',
      object: 'This must be an object, such as {"a": 1}.',
    },
    notChosen: "Not set",
    byDefault: (value: string) => `${value} (default)`,
    clear: (field: string) => `Clear ${field}`,
    fillIn: (field: string) => `Fill in ${field}`,
    addItem: "Add an item",
  },
  held: {
    label: "Unfinished JSON",
    unparsed: "Some JSON cannot be read yet. Saving, running and other edits wait for it.",
    show: "Show it",
    discard: "Discard it",
  },
};
