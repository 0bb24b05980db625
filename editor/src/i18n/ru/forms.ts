import type { forms as english } from "../en/forms";
import { number } from "./formats";

export const forms: typeof english = {
  schema: {
    minimum: (n) => `не меньше ${n}`,
    exclusiveMinimum: (n) => `больше ${n}`,
    maximum: (n) => `не больше ${n}`,
    exclusiveMaximum: (n) => `меньше ${n}`,
    outside: (bounds) => `Число должно быть ${bounds}.`,
    tooLong: (n) => `Текст слишком длинный: предел в символах — ${number(n)}.`,
    notAChoice: "Такого варианта нет в списке.",
    expected: {
      string: "Здесь нужен текст.",
      boolean: "Здесь нужно true или false.",
      integer: "Здесь нужно целое число.",
      number: "Здесь нужно число, например 12.5.",
      array: 'Здесь нужен список, например ["a", "b"].',
      object: 'Здесь нужен объект, например {"a": 1}.',
    },
    notChosen: "Не задано",
    byDefault: (value) => `${value} (по умолчанию)`,
    clear: (field) => `Очистить ${field}`,
    fillIn: (field) => `Заполнить ${field}`,
    addItem: "Добавить элемент",
  },
  held: {
    label: "Незаконченный JSON",
    unparsed: "Текст JSON пока не читается. Сохранение, запуск и другие правки ждут его.",
    show: "Показать",
    discard: "Отбросить текст",
  },
};
