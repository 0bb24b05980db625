// The answers that the user has begun. They outlast the view that holds their forms.
import { create } from "zustand";
import { isPassing, isRefused } from "../api/client";
import { tellRun } from "../api/routes";
import type { Asked } from "../api/types";
import { words } from "../i18n";
import {
  asObject,
  asText,
  isObject,
  keys,
  sameJson,
  type Json,
  type JsonObject,
} from "../json/json";

export interface Given {
  by: string;
  payload: Json | undefined;
  /** The visit that asked. */
  path?: string;
}

export interface Draft {
  question: Asked;
  payload: JsonObject;
  /** "late" is for a question that had closed when this answer came. */
  progress?: "sending" | "taken" | "late";
  /** The answer that came first, if the server said. */
  winner?: Given;
  /** An earlier try may have got through, with only its reply lost. */
  isInDoubt?: boolean;
}

export const useDrafts = create<ReadonlyMap<string, Draft>>(() => new Map());

export function setDraft(question: Asked, change: Partial<Draft>) {
  const drafts = useDrafts.getState();
  const draft = { payload: {}, ...drafts.get(question.id), question, ...change };
  useDrafts.setState(new Map(drafts).set(question.id, draft), true);
}

export type Send = (run: string, body: JsonObject) => Promise<unknown>;

export const sendAnswer: Send = (run, body) => tellRun(run, "input", body);

export async function submit(question: Asked, send: Send) {
  const { payload = {}, isInDoubt = false } = useDrafts.getState().get(question.id) ?? {};
  setDraft(question, { progress: "sending" });
  try {
    await send(question.run, { type: question.input, request_id: question.id, payload });
    setDraft(question, { progress: "taken" });
  } catch (error) {
    if (!isRefused(error, 409)) {
      setDraft(question, { progress: undefined, isInDoubt: isInDoubt || isPassing(error) });
      // Only the server knows which fields may be left out.
      const blank = keys(question.payload_schema).filter((name) => !keys(payload).includes(name));
      if (!isRefused(error, 400) || !blank.length) throw error;
      const lacks = words().questions.lacks(blank.join(", ").replaceAll("_", " "));
      throw new Error(keys(payload).length ? `${lacks}\n${error.message}` : lacks, {
        cause: error,
      });
    }
    const { answered } = error.body;
    const first = asObject(answered);
    const winner = isObject(answered)
      ? { by: asText(first.by), payload: first.payload }
      : undefined;
    const isOwn = isInDoubt && sameJson(winner?.payload, payload);
    setDraft(question, { progress: isOwn ? "taken" : "late", winner });
  }
}
