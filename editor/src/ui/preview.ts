import { printJson, type Json } from "../json/json";

/** At most `limit` characters of `text`, since a megabyte on one line stalls the page. */
export const clip = (text: string, limit: number) =>
  text.length > limit ? `${text.slice(0, limit)}…` : text;

export const preview = (value: Json | undefined) => clip(printJson(value), 200);
