import { create } from "zustand";
import { getEventTypes } from "../api/routes";
import type { Trigger } from "../api/types";
import { entries, keys, type JsonObject } from "../json/json";

/** The variables that every trigger of the open graph gives a run, with a sample of each. */
export const useGiven = create<JsonObject>(() => ({}));

export async function givenBy(triggers: Trigger[]): Promise<JsonObject> {
  const [first] = triggers;
  if (!first) return {};
  const types = triggers.flatMap(({ on }) => ("event" in on ? on.event : []));
  const { events } = types.length ? await getEventTypes() : { events: [] };
  const data = events.find(({ type }) => types.includes(type))?.example ?? null;
  const shared = entries(first.vars).filter(([name]) =>
    triggers.every(({ vars }) => keys(vars).includes(name)),
  );
  return { ...Object.fromEntries(shared), trigger: { name: first.name, time: "", data } };
}
