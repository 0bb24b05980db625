import { create } from "zustand";
import { turns } from "../api/order";
import * as api from "../api/routes";
import type { Amounts, Meta, Stage } from "../api/types";
import { documentOf } from "../document/store";
import { inBackground } from "../shell/notices";
import { usePreferences } from "../shell/preferences";
import { readVerdict, type Report } from "./findings";

const TYPING_PAUSE_MS = 200;

interface PlanState {
  /** The caller's own plan. */
  own: Meta | null;
  /** The name of another plan that is being looked at. */
  preview: string | null;
  /** The plan on screen: the previewed one, or else the caller's. */
  shown: Meta | null;
  stages: ReadonlyMap<string, Stage>;
  report: Report | null;
  /** The document has changed since `report`. */
  checking: boolean;
}

export const usePlan = create<PlanState>(() => ({
  own: null,
  preview: null,
  shown: null,
  stages: new Map(),
  report: null,
  checking: false,
}));

const claimLoad = turns();

export async function loadPlan() {
  const isLatest = claimLoad();
  const { preview } = usePlan.getState();
  const [own, previewed, { stages }] = await Promise.all([
    api.getMeta(null),
    preview === null ? null : api.getMeta(preview),
    api.getStages(preview, usePreferences.getState().language),
  ]);
  if (isLatest()) {
    usePlan.setState({ own, shown: previewed ?? own, stages: new Map(Object.entries(stages)) });
  }
  return own;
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
  pending = { request, timer: setTimeout(() => inBackground(check(request.signal)), delay) };
  usePlan.setState({ checking: true });
}

async function check(signal: AbortSignal) {
  const document = documentOf();
  const verdict = await api.validate(document, usePlan.getState().preview, signal);
  if (!signal.aborted)
    usePlan.setState({ report: readVerdict(document, verdict), checking: false });
}

export const amountOf = (amounts: Amounts | undefined, meter: string) =>
  amounts && Object.hasOwn(amounts, meter) ? amounts[meter] : undefined;
