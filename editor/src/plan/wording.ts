// A finding in the page's language, from its code and from what its pointer leads to.
import { portName } from "../canvas/summary";
import type { Words } from "../i18n/en";
import { lookUp } from "../i18n/server";
import { asText } from "../json/json";
import { clip } from "../ui/preview";
import type { Finding } from "./findings";

const ECHO = 60;
const ABOUT_SHAPE = ["missing_field", "wrong_type", "invalid_value"];

/** The finding as one line, and the smaller words that may follow it. */
export function describe(finding: Finding, t: Words): { line: string; detail: string } {
  const { code, message } = finding;
  const prefix = prefixOf(finding);
  const blank = blankField(finding, t);
  if (blank) return { line: prefix + blank, detail: "" };
  const hint = finding.hint && (lookUp(t.server.hints, code) ?? finding.hint);
  const sentence = sentenceFor(finding, t);
  const kind = lookUp(t.server.problemKinds, code);
  const heading = sentence ?? kind;
  const particulars =
    !sentence && kind && message.slice(message.startsWith(prefix) ? prefix.length : 0);
  const detail = [particulars, hint].filter(Boolean).join("; ");
  return { line: heading ? prefix + heading : message, detail };
}

export function inFull(finding: Finding, t: Words) {
  const { line, detail } = describe(finding, t);
  return detail ? `${line} — ${detail}` : line;
}

const prefixOf = ({ scope, about }: Finding) =>
  scope.map((name) => `[${name}] `).join("") + (about ? `${about.id}: ` : "");

function sentenceFor({ about, code, plan, path, value }: Finding, t: Words) {
  const [type, stage] = [about?.type ?? "", clip(asText(about?.json.stage), ECHO)];
  // A tenant knows of a plan, where the engine speaks of a policy.
  if (about && code === "node_type_not_allowed") return t.plan.lacksType(plan, type);
  if (about && code === "stage_not_allowed") return t.plan.lacksStage(plan, stage);
  const found = { key: clip(path.at(-1) ?? "", ECHO), value: clip(asText(value), ECHO) };
  return lookUp(t.server.problems, code)?.({ stage, ...found });
}

/** A node that has just been added has blanks, and "expected a string, got null" would puzzle. */
function blankField({ about, code, path, value }: Finding, t: Words) {
  const isBlank = value == null || value === "" || (Array.isArray(value) && !value.length);
  if (!about || !isBlank || !ABOUT_SHAPE.includes(code)) return undefined;
  const field = path.slice(2).join(".");
  const port = about.ports.find((candidate) => candidate.path.join(".") === field);
  if (port) return t.server.unlinked(portName(port, t));
  return value === "" && field ? t.server.unfilled(field) : undefined;
}
