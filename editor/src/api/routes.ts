import { createParser } from "eventsource-parser";
import { parseJson, type Json, type JsonObject } from "../json/json";
import { call, overTheWire, send, type Request } from "./client";
import type * as Api from "./types";

const RUN_VALUES = ["vars", "result", "artifacts"];
const run = (id: string, rest = "") => `api/run/${encodeURIComponent(id)}${rest}`;
const saved = (name: string, rest = "") => `api/pipelines/${encodeURIComponent(name)}${rest}`;
const ifMatch = (version: number) => ({ "If-Match": `"${version}"` });

async function page<T>(route: string, key: string, query: Request["query"]) {
  const answer = await call<Record<string, unknown>>(route, { query });
  return { items: answer[key], next: answer.next } as Api.Page<T>;
}

export const getMeta = (plan: string | null) => call<Api.Meta>("api/meta", { query: { plan } });

export const getStages = (plan: string | null, locale: string) =>
  call<{ stages: Record<string, Api.Stage> }>("api/stages", { query: { plan, locale } });

export const getExamples = () =>
  call<{ examples: { name: string; pipeline: JsonObject }[] }>("api/examples", {}, ["examples"]);

export const validate = (pipeline: JsonObject, plan: string | null, signal?: AbortSignal) =>
  call<Api.Verdict>("api/validate", { query: { plan }, body: { pipeline }, signal });

export const getUsage = () => call<Api.Usage>("api/usage");

export const startRun = (body: JsonObject) =>
  call<{ id: string; state: Api.RunState }>("api/run", { body });

export const getRun = (id: string, signal?: AbortSignal) =>
  call<Api.RunState>(run(id), { signal }, RUN_VALUES);

export const getRunPipeline = (id: string) =>
  call<{ pipeline: JsonObject; vars: JsonObject }>(run(id, "/pipeline"), {}, ["pipeline", "vars"]);

export const tellRun = (id: string, what: "control" | "vars" | "input", body: Json) =>
  call<Api.RunState>(run(id, `/${what}`), { body }, RUN_VALUES);

export const listRuns = (status: string | undefined, cursor?: string) =>
  page<Api.RunSummary>("api/runs", "runs", { status, cursor });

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

export const getPipeline = (name: string, version: number) =>
  call<{ pipeline: JsonObject }>(saved(name), { query: { version } }, ["pipeline"]);

/** `latest` is the version that this one follows, or 0 for a new name. */
export const savePipeline = (name: string, pipeline: JsonObject, latest: number) =>
  call<Api.SavedPipeline>(saved(name), {
    method: "PUT",
    headers: ifMatch(latest),
    body: { pipeline },
  });

export const deletePipeline = (name: string, latest: number) =>
  send(saved(name), { method: "DELETE", headers: ifMatch(latest) });
