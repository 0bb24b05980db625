import { History, Trash2 } from "lucide-react";
import { useCallback, useState } from "react";
import { getExamples, listPipelines, listVersions } from "../api/routes";
import type { SavedPipeline } from "../api/types";
import { useWords } from "../i18n";
import { asText } from "../json/json";
import { getIn } from "../json/path";
import { attempt } from "../shell/notices";
import { closeDialog } from "../shell/panels";
import { hasDrafts, useMay } from "../shell/session";
import { Button, IconButton } from "../ui/Button";
import { confirm } from "../ui/Confirm";
import { Dialog } from "../ui/Dialog";
import { Fault, Hint, Section } from "../ui/Section";
import { useLoaded, usePages } from "../ui/useLoaded";
import { open, openSaved, switchToDraft } from "./commands";
import { dropDraft, otherDrafts, type Draft } from "./draft";
import { deleteSaved } from "./saving";

export function OpenDialog() {
  const t = useWords();
  return (
    <Dialog title={t.library.openTitle} onClose={closeDialog} wide>
      {hasDrafts() && <Drafts />}
      <div className="columns">
        <Saved />
        <Examples />
      </div>
    </Dialog>
  );
}

function Drafts() {
  const t = useWords();
  const [drafts, setDrafts] = useState(otherDrafts);
  const nameOf = ({ source }: Draft) => source.name || t.library.untitled;
  async function drop(draft: Draft) {
    if (!(await confirm(t.library.dropQuestion(nameOf(draft)), t.library.discard))) return;
    dropDraft(draft.kept?.key);
    setDrafts(otherDrafts());
  }
  if (!drafts.length) return null;
  return (
    <Section title={t.library.drafts}>
      <ul className="entries">
        {drafts.map((draft) => (
          <li key={draft.kept?.key} className="row">
            <button type="button" onClick={() => attempt(switchToDraft(draft))}>
              <strong>{nameOf(draft)}</strong>
              <small>{t.moment(draft.kept?.at ?? 0)}</small>
            </button>
            <IconButton
              icon={Trash2}
              label={t.library.discard}
              onClick={() => attempt(drop(draft))}
            />
          </li>
        ))}
      </ul>
    </Section>
  );
}

function Saved() {
  const t = useWords();
  const [deletions, setDeletions] = useState(0);
  const { items, error, more } = usePages(listPipelines, deletions);
  return (
    <Section title={t.library.saved}>
      <Fault>{error}</Fault>
      <ul className="entries">
        {items?.map((saved) => (
          <SavedRow key={saved.name} {...saved} onDeleted={() => setDeletions(deletions + 1)} />
        ))}
      </ul>
      {items?.length === 0 && <Hint>{t.library.noneSaved}</Hint>}
      {more && <Button onClick={more}>{t.showMore}</Button>}
    </Section>
  );
}

function SavedRow({
  name,
  version,
  updated,
  onDeleted,
}: SavedPipeline & { onDeleted: () => void }) {
  const t = useWords();
  const mayDelete = useMay("edit");
  const [expanded, setExpanded] = useState(false);
  return (
    <li>
      <div className="row">
        <button type="button" onClick={() => attempt(openSaved(name, version, version))}>
          <strong>{name}</strong>
          <small>
            v{version} · {t.moment(updated)}
          </small>
        </button>
        <IconButton
          icon={History}
          label={t.library.versions}
          aria-expanded={expanded}
          onClick={() => setExpanded(!expanded)}
        />
        <IconButton
          icon={Trash2}
          label={t.library.delete}
          disabled={!mayDelete}
          onClick={() => attempt(deleteSaved(name, version).then(onDeleted))}
        />
      </div>
      {expanded && <Versions name={name} latest={version} />}
    </li>
  );
}

function Versions({ name, latest }: { name: string; latest: number }) {
  const t = useWords();
  const load = useCallback((cursor?: string) => listVersions(name, cursor), [name]);
  const { items, error, more } = usePages(load);
  return (
    <div className="versions" role="group" aria-label={t.library.versions}>
      <Fault>{error}</Fault>
      {items?.map(({ version, updated }) => (
        <Button
          key={version}
          look="quiet"
          onClick={() => attempt(openSaved(name, version, latest))}
        >
          v{version} <small>{t.moment(updated)}</small>
        </Button>
      ))}
      {more && <Button onClick={more}>{t.showMore}</Button>}
    </div>
  );
}

function Examples() {
  const t = useWords();
  const { value, error } = useLoaded(getExamples);
  return (
    <Section title={t.library.examples}>
      <Fault>{error}</Fault>
      <ul className="entries">
        {value?.examples.map(({ name, pipeline }) => (
          <li key={name}>
            <button type="button" onClick={() => attempt(open(pipeline, { name }))}>
              <strong>{name}</strong>
              <small>{asText(getIn(pipeline, ["metadata", "description"]))}</small>
            </button>
          </li>
        ))}
      </ul>
      {value?.examples.length === 0 && <Hint>{t.library.noExamples}</Hint>}
    </Section>
  );
}
