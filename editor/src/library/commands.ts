// Getting a document into the editor, and out of it.
import { ApiError } from "../api/client";
import { queue } from "../api/order";
import * as api from "../api/routes";
import type { RunSummary } from "../api/types";
import { documentOf, isChanged, openDocument, useDocument, type Source } from "../document/store";
import { emptyPipeline, STARTER } from "../document/templates";
import { words } from "../i18n";
import { syntaxError } from "../json/errors";
import { asList, isObject, parseJson, prettyJson, sameJson, type JsonObject } from "../json/json";
import { claimScreen, closeRun, watchRun } from "../run/commands";
import { followRun } from "../run/spotlight";
import { useRun } from "../run/store";
import { notify } from "../shell/notices";
import { closeDialog, show, usePanels } from "../shell/panels";
import { confirm } from "../ui/Confirm";
import type { Draft } from "./draft";

/** The server takes no larger body. */
const MAX_FILE_BYTES = 10_000_000;
const FIRST_VISIT_CANDIDATES = 8;

async function mayDiscard() {
  const t = words().library;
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

export async function openRun({ id, name }: RunSummary) {
  const isWanted = claimScreen();
  const [{ pipeline, vars }, state] = await fetchRun(id);
  if (!isWanted()) return;
  const onScreen = sameJson(pipeline, documentOf());
  if (!onScreen && !(await mayDiscard())) return;
  show({ side: "run", dock: "steps" });
  if (!onScreen) putOnScreen(pipeline, { name: name ?? "" });
  useRun.setState({ vars });
  followRun();
  watchRun(state, pipeline);
}

export async function openDraft({ document, source, changed, vars, breakpoints, run }: Draft) {
  openDocument(document, source, changed);
  useRun.setState({ vars, breakpoints });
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
  let text = "";
  let document;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
    document = parseJson(text);
  } catch (error) {
    const { line, column, cause } = syntaxError(error, text);
    const fault = error instanceof TypeError ? t.notUtf8 : words().json.fault(line, column, cause);
    throw new Error(`${file.name}: ${fault}`, { cause: error });
  }
  if (!isObject(document)) throw new Error(`${file.name}: ${words().json.notAnObject}`);
  if (isWanted()) await open(document, { name: file.name.replace(/\.json$/i, "") });
}

export function exportFile() {
  const link = document.createElement("a");
  const file = new Blob([prettyJson(documentOf()), "\n"], { type: "application/json" });
  link.href = URL.createObjectURL(file);
  link.download = `${useDocument.getState().source.name || "pipeline"}.json`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** One at a time, or a second save would conflict with the first. */
const saves = queue();

export function saveAs(name: string) {
  const asked = useDocument.getState();
  const document = documentOf(asked);
  const isStillOpen = () => useDocument.getState().opened === asked.opened;
  return saves(async () => {
    const { source } = isStillOpen() ? useDocument.getState() : asked;
    const latest = source.name === name ? (source.saved?.latest ?? 0) : 0;
    const version = await addVersion(name, document, latest);
    if (version === null) return;
    const saved = { version, latest: version };
    if (isStillOpen()) useDocument.setState({ source: { name, saved }, baseline: document });
    if (usePanels.getState().dialog === "save") closeDialog();
    notify(words().library.savedAs(name, version));
  });
}

/** The new version's number, or null if someone else saved first and the user gives way. */
async function addVersion(name: string, document: JsonObject, latest: number) {
  const t = words().library;
  try {
    return (await api.savePipeline(name, document, latest)).version;
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 409)) throw error;
    const newest = (await api.listVersions(name)).items[0]?.version ?? 0;
    const agreed = await confirm(t.newerExists(name, newest), t.saveOnTop);
    return agreed ? (await api.savePipeline(name, document, newest)).version : null;
  }
}

export async function save() {
  const { name, saved } = useDocument.getState().source;
  if (saved) await saveAs(name);
  else show({ dialog: "save" });
}

export async function deleteSaved(name: string, latest: number) {
  const t = words().library;
  if (!(await confirm(t.deleteQuestion(name), t.delete))) return;
  await api.deletePipeline(name, latest);
  const { source } = useDocument.getState();
  if (source.saved && source.name === name)
    useDocument.setState({ source: { name }, baseline: null });
}
