import * as icons from "lucide-react";
import type { Stage } from "../api/types";
import { isNodeType, type NodeType } from "../document/graph";

const ICONS: Record<NodeType, icons.LucideIcon> = {
  entry: icons.Play,
  stage: icons.Box,
  agent: icons.Bot,
  condition: icons.Split,
  switch: icons.Signpost,
  parallel: icons.GitFork,
  map: icons.Repeat,
  try: icons.Shield,
  subpipeline: icons.Layers,
  wait: icons.Hourglass,
  sleep: icons.AlarmClock,
  terminal: icons.Flag,
};

const GLYPH_UNITS = 12;

export function NodeIcon({ type, stage }: { type: string; stage?: Stage }) {
  const Icon = isNodeType(type) ? ICONS[type] : icons.CircleHelp;
  const color = stage?.color && CSS.supports("color", stage.color) ? stage.color : undefined;
  return (
    <span className="node-icon" data-type={type} style={{ color }} aria-hidden>
      {(stage && ownIcon(stage)) ?? <Icon size="1em" />}
    </span>
  );
}

/** A glyph is shown as text, and an SVG as an image, in which no script runs. URLs are not loaded. */
function ownIcon({ icon, icon_mono: mono }: Stage) {
  const source = icon?.trim() ?? "";
  const image = /^<(svg|\?xml)/.test(source)
    ? `data:image/svg+xml,${encodeURIComponent(source.toWellFormed())}`
    : source;
  if (image.startsWith("data:image/")) {
    const mask = `url("${CSS.escape(image)}")`;
    return mono ? (
      <span className="mask" style={{ maskImage: mask }} />
    ) : (
      <img src={image} alt="" />
    );
  }
  const isGlyph = source !== "" && source.length <= GLYPH_UNITS && !/\w{3}/.test(source);
  return isGlyph ? source : null;
}
