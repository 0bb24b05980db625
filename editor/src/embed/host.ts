// What the host has decided: in its configuration, and in the address of the frame.
import logo from "./logo.svg";

interface Configured {
  title?: string;
  logo?: string | null;
  accent?: string | null;
  origins?: string[];
}

const written = document.querySelector<HTMLMetaElement>("meta[name=stageflow]")?.content ?? "";
// Vite's own server fills nothing in.
const configured = (written.startsWith("{") ? JSON.parse(written) : {}) as Configured;
const query = new URLSearchParams(location.search);

export const host = {
  title: configured.title ?? "StageFlow",
  logo: configured.logo ?? logo,
  /** Those that may frame this page. */
  origins: (configured.origins ?? []).map((origin) => new URL(origin).origin),
  isFramed: parent !== window,
  /** The page around this one hands over the credential. */
  signsIn: parent !== window && query.get("signin") === "host",
  language: (["en", "ru"] as const).find((each) => each === query.get("language")),
  theme: (["light", "dark", "system"] as const).find((each) => each === query.get("theme")),
};

export function applyBrand() {
  document.querySelector("link[rel=icon]")?.setAttribute("href", host.logo);
  const { accent } = configured;
  if (!accent) return;
  const { style } = document.documentElement;
  // Buttons take the colour as it is. Text takes its hue, at a lightness that can be read.
  const shade = (lightness: string) => `oklch(from ${accent} ${lightness} c h)`;
  style.setProperty("--accent", `light-dark(${shade("min(l, 0.47)")}, ${shade("max(l, 0.78)")})`);
  style.setProperty("--accent-fill", accent);
  style.setProperty("--on-accent", luminance(accent) > 0.179 ? "#000" : "#fff");
}

/** As WCAG defines it. At 0.179, black and white have the same contrast with the colour. */
function luminance(hex: string) {
  const linear = (at: number) => {
    const channel = parseInt(hex.slice(at, at + 2), 16) / 255;
    return channel <= 0.04045 ? channel / 12.92 : ((channel + 0.055) / 1.055) ** 2.4;
  };
  return 0.2126 * linear(1) + 0.7152 * linear(3) + 0.0722 * linear(5);
}
