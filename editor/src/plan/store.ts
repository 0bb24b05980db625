import { create } from "zustand";
import { isPassing } from "../api/client";
import { turns } from "../api/order";
import * as api from "../api/routes";
import type { Amounts, Meta, Stage, Usage } from "../api/types";
import { documentOf } from "../document/store";
import { keys } from "../json/json";
import { explain, inBackground } from "../shell/notices";
import { usePreferences } from "../shell/preferences";
import { useGiven } from "../triggers/given";
import { readVerdict, type Report } from "./findings";

const TYPING_PAUSE_MS = 200;
const RETRY_MS = 2000;

interface PlanState {
  /** The caller's own plan. */
  own: Meta | null;
  /** The name of another plan that is being looked at. */
  preview: string | null;
  /** The plan on screen: the previewed one, or else the caller's. */
  shown: Meta | null;
  stages: ReadonlyMap<string, Stage>;
  usage: Usage | null;
  report: Report | null;
  /** Why the last check of the document failed. Then there is no report. */
  checkFault: string | null;
  /** The document has changed since `report`. */
  checking: boolean;
}

export const usePlan = create<PlanState>(() => ({
  own: null,
  preview: null,
  shown: null,
  stages: new Map(),
  usage: null,
  report: null,
  checkFault: null,
  checking: false,
}));

const claimLoad = turns();
let lastAnswer = "";

export async function loadPlan() {
  const isLatest = claimLoad();
  const { preview } = usePlan.getState();
  const [own, previewed, { stages }] = await Promise.all([
    api.getMeta(null),
    preview === null ? null : api.getMeta(preview),
    api.getStages(preview, usePreferences.getState().language),
    loadUsage(),
  ]);
  // It is asked for now and then, and the same plan again would draw every card anew.
  const answer = JSON.stringify([own, previewed, stages]);
  if (isLatest() && answer !== lastAnswer) {
    lastAnswer = answer;
    usePlan.setState({ own, shown: previewed ?? own, stages: new Map(Object.entries(stages)) });
  }
  return own;
}

const claimUsage = turns();

export async function loadUsage() {
  const isLatest = claimUsage();
  const usage = await api.getUsage();
  if (isLatest()) usePlan.setState({ usage });
}

export function previewPlan(name: string | null) {
  usePlan.setState(({ own }) => ({ preview: name === own?.plan ? null : name }));
  inBackground(loadPlan());
  checkDocument(0);
}

let pending: { timer: ReturnType<typeof setTimeout>; request: AbortController } | undefined;

/** Asks the server about the document, once typing has paused. */
export function checkDocument(delay = TYPING_PAUSE_MS) {
  clearTimeout(pending?.timer);
  pending?.request.abort();
  const request = new AbortController();
  pending = { request, timer: setTimeout(() => void check(request.signal), delay) };
  usePlan.setState({ checking: true });
}

async function check(signal: AbortSignal) {
  const document = documentOf();
  try {
    const verdict = await api.validate(document, usePlan.getState().preview, signal);
    if (signal.aborted) return;
    const report = readVerdict(document, verdict, keys(useGiven.getState()));
    usePlan.setState({ report, checkFault: null, checking: false });
  } catch (error) {
    if (signal.aborted) return;
    usePlan.setState({ report: null, checkFault: explain(error), checking: false });
    if (isPassing(error)) checkDocument(RETRY_MS);
  }
}

export const amountOf = (amounts: Amounts | undefined, meter: string) =>
  amounts && Object.hasOwn(amounts, meter) ? amounts[meter] : undefined;
