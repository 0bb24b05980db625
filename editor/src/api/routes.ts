import { createParser } from "eventsource-parser";
import { parseJson, type Json, type JsonObject } from "../json/json";
import { call, overTheWire, send, type Request } from "./client";
import { tenantHeader } from "./credential";
import type * as Api from "./types";

const RUN_VALUES = ["vars", "result", "artifacts"];
const run = (id: string, rest = "") => `api/run/${encodeURIComponent(id)}${rest}`;
const saved = (name: string, rest = "") => `api/pipelines/${encodeURIComponent(name)}${rest}`;
const ifMatch = (version: number) => ({ "If-Match": `"${version}"` });

const secret = (name: string) => `api/secrets/${encodeURIComponent(name)}`;
const trigger = (name: string, rest = "") => `api/triggers/${encodeURIComponent(name)}${rest}`;
const tenant = (id: string, rest = "") => `api/admin/tenants/${encodeURIComponent(id)}${rest}`;
const once = (key: string) => ({ "Idempotency-Key": key });

async function page<T>(route: string, key: string, query: Request["query"]) {
  const answer = await call<Record<string, unknown>>(route, { query });
  return { items: answer[key], next: answer.next } as Api.Page<T>;
}

/** Every item of a list that a plan keeps short. */
export async function allOf<T>(list: (cursor?: string) => Promise<Api.Page<T>>) {
  const all: T[] = [];
  for (let cursor: string | null | undefined; cursor !== null;) {
    const { items, next } = await list(cursor);
    all.push(...items);
    cursor = next;
  }
  return all;
}

export const getCaller = (token?: string) =>
  call<Api.Caller>("api/caller", { token, isForAnyone: true });

export const getMeta = (plan: string | null) => call<Api.Meta>("api/meta", { query: { plan } });

export const getStages = (plan: string | null, locale: string) =>
  call<{ stages: Record<string, Api.Stage> }>("api/stages", { query: { plan, locale } });

export const getExamples = () =>
  call<{ examples: { name: string; pipeline: JsonObject }[] }>("api/examples", {}, ["examples"]);

export const validate = (pipeline: JsonObject, plan: string | null, signal?: AbortSignal) =>
  call<Api.Verdict>("api/validate", { query: { plan }, body: { pipeline }, signal });

export const getUsage = (query: { month?: string; by?: "day" | "pipeline" } = {}) =>
  call<Api.Usage>("api/usage", { query });

export const startRun = (body: JsonObject, key: string) =>
  call<{ id: string; state: Api.RunState }>("api/run", { body, headers: once(key) });

export const getRun = (id: string, signal?: AbortSignal) =>
  call<Api.RunState>(run(id), { signal }, RUN_VALUES);

export const getRunPipeline = (id: string) =>
  call<{ pipeline: JsonObject; vars: JsonObject }>(run(id, "/pipeline"), {}, ["pipeline", "vars"]);

export const tellRun = (id: string, what: "control" | "vars" | "input", body: Json) =>
  call<Api.RunState>(run(id, `/${what}`), { body }, RUN_VALUES);

export const listRuns = (query: Request["query"]) =>
  page<Api.RunSummary>("api/runs", "runs", query);

/** Hands over each event from index `from` on, and returns when the server closes the stream. */
export async function streamEvents(
  id: string,
  from: number,
  onEvent: (event: Api.RunEvent) => void,
  signal: AbortSignal,
) {
  const { body } = await send(run(id, "/events"), { query: { from, frames: "delta" }, signal });
  const parser = createParser({ onEvent: ({ data }) => onEvent(parseJson(data) as Api.RunEvent) });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  while (reader) {
    const { done, value } = await overTheWire(reader.read(), signal);
    if (done) return;
    parser.feed(value);
    // A stored log arrives faster than it is read, and would leave the page no turn to paint.
    await new Promise((resolve) => setTimeout(resolve));
  }
}

export const listPipelines = (cursor?: string) =>
  page<Api.SavedPipeline>("api/pipelines", "pipelines", { cursor });

export const listVersions = (name: string, cursor?: string) =>
  page<Api.Version>(saved(name, "/versions"), "versions", { cursor });

export const getPipeline = (name: string, version?: number) =>
  call<Api.SavedPipeline & { pipeline: JsonObject }>(saved(name), { query: { version } }, [
    "pipeline",
  ]);

/** `latest` is the version that this one follows, or 0 for a new name. */
export const savePipeline = (name: string, pipeline: JsonObject, latest: number) =>
  call<Api.SavedPipeline>(saved(name), {
    method: "PUT",
    headers: ifMatch(latest),
    body: { pipeline },
  });

export const deletePipeline = (name: string, latest: number) =>
  send(saved(name), { method: "DELETE", headers: ifMatch(latest) });

export const getSecrets = () => call<Api.Secrets>("api/secrets");
export const setSecret = (name: string, value: string) =>
  send(secret(name), { method: "PUT", body: { value } });
export const deleteSecret = (name: string) => send(secret(name), { method: "DELETE" });

export const getPlanNames = () => call<{ plans: string[] }>("api/admin/plans");
export const listTenants = (cursor?: string) =>
  page<Api.Tenant>("api/admin/tenants", "tenants", { cursor });
export const getTenant = (id: string) => call<Api.Tenant>(tenant(id), {}, ["overrides"]);
export const putTenant = (id: string, change: Api.TenantChange) =>
  call<Api.Tenant>(tenant(id), { method: "PUT", body: change });
export const getTenantsUsage = (id: string) =>
  call<Api.Usage>("api/usage", { headers: tenantHeader(id) });
export const addCredit = (id: string, body: JsonObject, key: string) =>
  send(tenant(id, "/credits"), { body, headers: once(key) });
export const listAllRuns = (query: Request["query"]) =>
  page<Api.TenantsRun>("api/admin/runs", "runs", query);

export const listQuestions = (query: Request["query"]) =>
  page<Api.Asked>("api/questions", "questions", query);
export const listAutomations = (cursor?: string) =>
  page<Api.Automation>("api/automations", "automations", { cursor });

export const listTriggers = (pipeline?: string) =>
  allOf((cursor) => page<Api.Trigger>("api/triggers", "triggers", { pipeline, cursor }));
export const getTrigger = (name: string) => call<Api.Trigger>(trigger(name), {}, ["vars"]);
export const putTrigger = (name: string, body: JsonObject) =>
  call<Api.Trigger>(trigger(name), { method: "PUT", body });
export const deleteTrigger = (name: string) => send(trigger(name), { method: "DELETE" });
export const listFirings = (name: string, limit: number) =>
  page<Api.Firing>(trigger(name, "/firings"), "firings", { limit });
export const getSchedule = (cron: string, timezone: string) =>
  call<Api.Ticks>("api/schedule", { query: { cron, timezone } });
export const getEventTypes = () => call<Api.EventTypes>("api/events");
