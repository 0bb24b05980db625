import { readPath } from "../document/expressions";
import { isNodeType, type GraphNode } from "../document/graph";
import type { Port } from "../document/ports";
import { ruleInWords } from "../document/rules";
import { textOfExpression } from "../document/text";
import { splitDuration } from "../fields/duration";
import type { Words } from "../i18n/en";
import { asList, asObject, asText, entries, keys, printJson, type Json } from "../json/json";
import { plainName } from "../document/variables";
import { meterName } from "../plan/meters";
import { clip } from "../ui/preview";

export const typeName = (type: string, t: Words) => (isNodeType(type) ? t.types[type].name : type);

/** The line under a card's id. */
export function subtitleOf({ type, json }: GraphNode, t: Words): string {
  const details: Record<string, () => string> = {
    entry: () => keys(json.variables).map(plainName).join(", "),
    agent: () =>
      [asText(json.model), t.agent.toolCount(asList(json.tools).length)]
        .filter(Boolean)
        .join(" · "),
    condition: () => ruleInWords(asText(json.condition), t),
    try: () =>
      entries(json.budget)
        .map(([meter, most]) => `${meterName(meter, t)} ≤ ${asText(most) || printJson(most)}`)
        .join(", "),
    switch: () => t.canvas.cases(asList(json.cases).length),
    parallel: () => t.canvas.branches(asList(json.branches).length),
    map: () => readPath(asText(json.items)) ?? asText(json.items),
    subpipeline: () => asText(json.subpipeline_id),
    wait: () => textOfExpression(asText(json["prompt.$"])) ?? asText(json.prompt ?? json.input),
    sleep: () => asText(json["until.$"] ?? json["for.$"]) || inWords(json.for, t),
    terminal: () =>
      asText(asObject(json.result).status) ||
      (keys(json.result).length ? printJson(json.result) : ""),
  };
  if (type === "stage") return asText(json.stage) || typeName(type, t);
  const detail = isNodeType(type) ? details[type]?.() : "";
  return [typeName(type, t), clip(detail ?? "", 200)].filter(Boolean).join(" · ");
}

function inWords(duration: Json | undefined, t: Words) {
  const { amount, unit } = splitDuration(duration);
  return unit && Number(amount) ? t.time.lasts[unit](Number(amount)) : amount;
}

export function portName({ kind, caption }: Port, t: Words): string {
  if (kind === "case") return `${t.ports.case} ${caption}`;
  return caption || t.ports[kind];
}
