// Saving the document on the server, and what to say when that does not happen.
import { create } from "zustand";
import { isRefused } from "../api/client";
import { queue } from "../api/order";
import * as api from "../api/routes";
import { settledDocument } from "../document/settled";
import { useDocument } from "../document/store";
import { words } from "../i18n";
import type { Words } from "../i18n/en";
import { asText, sameJson, type JsonObject } from "../json/json";
import { getIn } from "../json/path";
import { explain, notify } from "../shell/notices";
import { closeDialog, show, usePanels } from "../shell/panels";
import { may } from "../shell/session";
import { confirm } from "../ui/Confirm";

/** Why the document that was `opened` is not saved. It stays on screen until a save goes through. */
export const useSaveFault = create<{ opened: number; say: (t: Words) => string } | null>(
  () => null,
);

/** One at a time, or a second save would conflict with the first. */
const saves = queue();

/** 0 if there is none, as after a delete. */
async function newestVersion(name: string) {
  try {
    return (await api.listVersions(name)).items[0]?.version ?? 0;
  } catch (error) {
    if (isRefused(error, 404)) return 0;
    throw error;
  }
}

/** The version that holds `document`, or null if another stands in its way and the user gives way. */
async function addVersion(name: string, document: JsonObject, known: number) {
  const t = words().library;
  for (let latest = known; ;) {
    try {
      return (await api.savePipeline(name, document, latest)).version;
    } catch (error) {
      if (!isRefused(error, 409)) throw error;
    }
    latest = await newestVersion(name);
    if (!latest) continue;
    // An earlier try may have got through, with only its answer lost.
    if (sameJson((await api.getPipeline(name, latest)).pipeline, document)) return latest;
    const question = known ? t.newerExists(name, latest) : t.nameExists(name);
    if (!(await confirm(question, t.saveOnTop))) return null;
  }
}

/** Says whether the document is now saved. */
export async function saveAs(name: string): Promise<boolean> {
  const document = settledDocument();
  if (!document) return false;
  const asked = useDocument.getState();
  const isStillOpen = () => useDocument.getState().opened === asked.opened;
  return saves(async () => {
    const { source, baseline } = isStillOpen() ? useDocument.getState() : asked;
    const before = source.name === name ? source.saved : undefined;
    const isKept =
      before && sameJson(document, baseline) && (await newestVersion(name)) === before.version;
    const version = isKept ? before.version : await addVersion(name, document, before?.latest ?? 0);
    if (version === null) return false;
    if (isStillOpen()) {
      const saved = { version, latest: version };
      useDocument.setState({ source: { name, saved }, baseline: document });
      useSaveFault.setState(null, true);
    }
    if (usePanels.getState().dialog === "save") closeDialog();
    const t = words().library;
    notify(isKept ? t.nothingToSave(name, version) : t.savedAs(name, version));
    return true;
  });
}

export function askForName() {
  if (settledDocument()) show({ dialog: "save" });
}

export async function save() {
  if (!may("edit")) return notify(words().library.readOnly);
  const { source, opened } = useDocument.getState();
  if (!source.saved) return askForName();
  if (!settledDocument()) return;
  function fail(say: (t: Words) => string) {
    if (useDocument.getState().opened === opened) useSaveFault.setState({ opened, say }, true);
    else notify(say(words()), "error");
  }
  try {
    if (!(await saveAs(source.name))) fail((t) => t.library.gaveWay(source.name));
  } catch (error) {
    fail((t) => t.library.notSaved(source.name, whyNotSaved(error, t)));
  }
}

export function whyNotSaved(error: unknown, t: Words) {
  const first = isRefused(error, 400) && asText(getIn(error.body, ["problems", 0, "message"]));
  return first ? t.library.hasErrors(first) : explain(error);
}

export async function deleteSaved(name: string, latest: number) {
  const t = words().library;
  if (!(await confirm(t.deleteQuestion(name), t.delete))) return;
  try {
    await api.deletePipeline(name, latest);
  } catch (error) {
    if (!isRefused(error, 409) && !isRefused(error, 404)) throw error;
    if (await newestVersion(name)) return notify(t.changedMeanwhile(name), "error");
  }
  const { source } = useDocument.getState();
  if (source.saved && source.name === name) {
    useDocument.setState({ source: { name }, baseline: null });
  }
}
