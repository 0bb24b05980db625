import { create } from "zustand";
import * as api from "../api/routes";
import type { Trigger } from "../api/types";
import type { JsonObject } from "../json/json";

/** Counts the changes that were made here, so that every view of triggers asks again. */
export const useTriggerChanges = create(() => 0);

const changed = () => useTriggerChanges.setState((count) => count + 1, true);

/** A PUT replaces the whole trigger, so the rest is read just before and sent back as it is. */
export async function changeTrigger(name: string, change: JsonObject) {
  const { pipeline, version, vars, enabled, on } = await api.getTrigger(name);
  return api.putTrigger(name, { pipeline, version, vars, enabled, on, ...change }).finally(changed);
}

/** Nobody is asked for a name: it is the pipeline's, with a number if that is taken. */
export async function freeName(pipeline: string) {
  const taken = new Set((await api.listTriggers()).map(({ name }) => name));
  let name = pipeline;
  for (let n = 2; taken.has(name); n++) name = `${pipeline.slice(0, 90).trim()} ${n}`;
  return name;
}

export const addTrigger = (name: string, body: JsonObject) =>
  api.putTrigger(name, body).finally(changed);

export const removeTrigger = (name: string) => api.deleteTrigger(name).finally(changed);

export const liveVersion = ({ version, latest_version }: Trigger) =>
  version === "latest" ? latest_version : version;
