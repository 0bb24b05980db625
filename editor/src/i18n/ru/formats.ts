import { formatsOf } from "../formats";

export const formats = formatsOf("ru", "только что");
export const { number, count } = formats;

export const counted = (one: string, few: string, many: string) => (n: number) =>
  count(n, { one, many, other: few });
