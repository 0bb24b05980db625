import { create } from "zustand";
import { persist } from "zustand/middleware";
import { host } from "../embed/host";

export type Language = "en" | "ru";
export type Theme = "system" | "light" | "dark";

interface Preferences {
  language: Language;
  theme: Theme;
}

const defaults = (): Preferences => ({
  language: navigator.language.startsWith("ru") ? "ru" : "en",
  theme: "system",
});

export const usePreferences = create(persist(defaults, { name: "stageflow.preferences" }));

usePreferences.setState((own) => ({
  language: host.language ?? own.language,
  theme: host.theme ?? own.theme,
}));

function apply({ language, theme }: Preferences) {
  document.documentElement.lang = language;
  document.documentElement.dataset.theme = theme;
}

apply(usePreferences.getState());
usePreferences.subscribe(apply);
