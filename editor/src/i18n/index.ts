import type { Prose } from "../api/types";
import { usePreferences } from "../shell/preferences";
import { en, type Words } from "./en";
import { ru } from "./ru";

const LANGUAGES = { en, ru };

export const words = (): Words => LANGUAGES[usePreferences.getState().language];
export const useWords = (): Words => usePreferences((state) => LANGUAGES[state.language]);

/** A stage's own text, which may come in several languages. */
export const prose = (text: Prose, t: Words) =>
  typeof text === "string" ? text : (text?.[t.language] ?? text?.en ?? "");
