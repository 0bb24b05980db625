// Getting a document into the editor, and out of it.
import { ApiError } from "../api/client";
import * as api from "../api/routes";
import type { RunSummary } from "../api/types";
import { commitTyping, settledDocument } from "../document/settled";
import { documentOf, isChanged, openDocument, typeJson, useDocument } from "../document/store";
import type { Source } from "../document/store";
import { emptyPipeline, STARTER } from "../document/templates";
import { words } from "../i18n";
import { faultIn } from "../json/errors";
import { asList, asNumber, parseObject, prettyJson, sameJson, type JsonObject } from "../json/json";
import { claimScreen, closeRun, watchRun } from "../run/commands";
import { followRun } from "../run/spotlight";
import { useRun } from "../run/store";
import { closeDialog, show } from "../shell/panels";
import { confirm } from "../ui/Confirm";
import { leaveBorrowed, takeOver, type Draft } from "./draft";

/** The server takes no larger body. */
const MAX_FILE_BYTES = 10_000_000;
const FIRST_VISIT_CANDIDATES = 8;

async function mayDiscard() {
  const t = words().library;
  commitTyping();
  if (leaveBorrowed()) return true;
  return !isChanged() || confirm(t.discardQuestion, t.discard);
}

function putOnScreen(document: JsonObject, source: Source) {
  closeDialog();
  closeRun();
  useRun.setState({ vars: {}, breakpoints: [] });
  openDocument(document, source);
}

/** Replaces the document, unless the user would rather keep their changes. */
export async function open(document: JsonObject, source: Source) {
  if (await mayDiscard()) putOnScreen(document, source);
}

export const openNew = () => open(emptyPipeline(), { name: "" });

export async function openSaved(name: string, version: number, latest: number) {
  const isWanted = claimScreen();
  const { pipeline } = await api.getPipeline(name, version);
  if (isWanted()) await open(pipeline, { name, saved: { version, latest } });
}

/** Both at once, so that a run is never on screen without its state. */
const fetchRun = (id: string) => Promise.all([api.getRunPipeline(id), api.getRun(id)]);

export async function openRun({ id, name, version }: RunSummary) {
  const isWanted = claimScreen();
  const [{ pipeline, vars }, state] = await fetchRun(id);
  if (!isWanted()) return;
  const onScreen = sameJson(pipeline, documentOf());
  if (!onScreen && !(await mayDiscard())) return;
  show({ side: "run", dock: "steps" });
  const saved = version === null ? undefined : { version, latest: version };
  if (!onScreen) putOnScreen(pipeline, { name: name ?? "", saved });
  useRun.setState({ vars });
  followRun();
  watchRun(state, pipeline);
}

export async function switchToDraft(draft: Draft) {
  if (!(await mayDiscard())) return;
  closeDialog();
  closeRun();
  await openDraft(draft);
}

export async function openDraft(draft: Draft) {
  const { document, unparsed, source, changed, vars, breakpoints, delay, run } = draft;
  takeOver(draft);
  openDocument(document, source, changed);
  if (unparsed) typeJson(unparsed);
  useRun.setState({ vars, breakpoints, delay: asNumber(delay) ?? 0 });
  if (run === null) return;
  try {
    const [{ pipeline }, state] = await fetchRun(run);
    followRun();
    watchRun(state, pipeline);
  } catch (error) {
    const expired = error instanceof ApiError && error.status === 404;
    if (!expired) throw error;
  }
}

/** Opens the fullest of the host's examples that the caller's plan can run. */
export async function openFirstExample() {
  const size = (pipeline: JsonObject) => asList(pipeline.nodes).length;
  const { examples } = await api.getExamples();
  examples.sort((a, b) => size(b.pipeline) - size(a.pipeline));
  const starter = { name: "welcome", pipeline: STARTER };
  for (const { name, pipeline } of [...examples.slice(0, FIRST_VISIT_CANDIDATES), starter]) {
    const { problems } = await api.validate(pipeline, null);
    if (!problems.length) return openDocument(pipeline, { name });
  }
  openDocument(emptyPipeline(), { name: "" });
}

export async function importFile(file: File) {
  const t = words().library;
  if (file.size > MAX_FILE_BYTES) throw new Error(t.tooLarge(file.name));
  const isWanted = claimScreen();
  const bytes = await file.arrayBuffer();
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (error) {
    throw new Error(`${file.name}: ${t.notUtf8}`, { cause: error });
  }
  const document = parseObject(text);
  if (!document) throw new Error(`${file.name}: ${faultIn(text, words())?.message ?? ""}`);
  if (isWanted()) await open(document, { name: file.name.replace(/\.json$/i, "") });
}

export function exportFile() {
  const pipeline = settledDocument();
  if (!pipeline) return;
  const link = document.createElement("a");
  const file = new Blob([prettyJson(pipeline), "\n"], { type: "application/json" });
  link.href = URL.createObjectURL(file);
  link.download = `${useDocument.getState().source.name || "pipeline"}.json`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
