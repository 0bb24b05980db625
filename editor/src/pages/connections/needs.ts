import { allOf, getPipeline, listAutomations } from "../../api/routes";
import type { Automation } from "../../api/types";
import { asList, asObject, asText, entries, type Json } from "../../json/json";
import { usePlan } from "../../plan/store";
import { liveVersion } from "../../triggers/commands";

/** The stages that a graph calls: from its nodes, as an agent's tools, and in its subpipelines. */
function stagesOf(graph: Json | undefined): string[] {
  const { nodes, subpipelines } = asObject(graph);
  const calls = asList(nodes).flatMap((node) => [node, ...asList(asObject(node).tools)]);
  return [
    ...calls.map((call) => asText(call) || asText(asObject(call).stage)),
    ...entries(subpipelines).flatMap(([, inner]) => stagesOf(inner)),
  ];
}

/** What the latest version needs, and what the versions that are live do. */
async function secretsOf({ name, version, triggers }: Automation) {
  const { stages } = usePlan.getState();
  const live = triggers.map(liveVersion);
  const needed = triggers.flatMap(({ on }) => ("webhook" in on && on.webhook.secret) || []);
  for (const each of new Set([version, ...live])) {
    const { pipeline } = await getPipeline(name, each);
    needed.push(...stagesOf(pipeline).flatMap((stage) => stages.get(stage)?.secrets ?? []));
  }
  return new Set(needed);
}

/** For each secret, the names of the automations that need it. */
export async function loadNeeds() {
  const needs = new Map<string, string[]>();
  // One at a time, since nobody waits for this and the tenant's other requests come first.
  for (const automation of await allOf(listAutomations)) {
    for (const secret of await secretsOf(automation)) {
      needs.set(secret, [...(needs.get(secret) ?? []), automation.name]);
    }
  }
  return needs;
}
